"""Names that the probe still imports from here."""

from agentbench.agents.fundus.options import grade_in as grade_in
from agentbench.agents.fundus.wording import says as _says

NOTHING = r"^no\b"


def says(pattern: str, text: str) -> bool:
    return _says(pattern, text.lower())
