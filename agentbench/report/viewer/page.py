"""The one HTML page, with its styles and scripts inside, and for an export its data too."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

STATIC = Path(__file__).parent / "static"
# Joined in this order into one script: what all use, the overview, the list, a case, and the start.
SCRIPTS = (
    *("dom", "data", "settings"),
    *("tables", "charts", "overview"),
    *("filters", "list", "cases"),
    *("overlays", "stage", "profile", "graph", "timeline", "markdown", "trace", "review", "report", "case"),
    "app",
)
STYLES = ("page", "overview", "cases", "case", "print")


def _joined(names: tuple[str, ...], ending: str) -> str:
    return "\n".join((STATIC / f"{name}.{ending}").read_text("utf-8") for name in names)


def page(embedded: dict[str, Any] | None = None) -> str:
    """Its policy lets only this very script run, and lets nothing be fetched from elsewhere."""
    script = _joined(SCRIPTS, "js")
    return str(
        Template((STATIC / "page.html").read_text("utf-8"), undefined=StrictUndefined).render(
            style=_joined(STYLES, "css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=json.dumps(embedded, separators=(",", ":")).replace("<", "\\u003c"),
        )
    )
