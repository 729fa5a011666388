"""Words the findings for a model or a reader. Every prompt takes its evidence from here."""

from agentbench.agents.findings import Findings
from agentbench.tools.glaucoma.heads import Sign

SIGN_NAMES: dict[Sign, str] = {
    "notching": "notching",
    "rnfl_defect": "RNFL defect",
    "bayoneting": "bayoneting",
    "peripapillary_atrophy": "peripapillary atrophy",
    "beta_zone_atrophy": "beta-zone atrophy",
    "disc_haemorrhage": "disc haemorrhage",
}


def quality_text(found: Findings) -> str:
    if found.gradable is None:
        return ""
    verdict = "gradable" if found.gradable else f"ungradable ({found.quality_reason or 'no reason given'})"
    return f"{verdict}, {found.eye} eye" if found.eye else verdict


def cdr_text(found: Findings) -> str:
    ratios = {"vertical": found.vertical_cdr, "horizontal": found.horizontal_cdr}
    return ", ".join(f"{axis} {ratio:.2f}" for axis, ratio in ratios.items() if ratio is not None)


def status_text(found: Findings) -> str:
    return ", ".join(f"{name} {status}" for name, status in (found.rim_status or {}).items())


def signs_text(found: Findings, *, opinions: bool | None = None) -> str:
    """All signs, or only those that are, or are not, the model's opinion."""
    return ", ".join(
        f"{name} {found.signs[sign]}"
        for sign, name in SIGN_NAMES.items()
        if found.signs and sign in found.signs and opinions in (None, found.sources.get(sign) == "model's opinion")
    )


def evidence_lines(found: Findings) -> list[str]:
    """A finding that was withheld or not assessed has no line."""
    cdr, rule = cdr_text(found), ""
    if cdr and found.cdr_cutoff is not None:
        cdr += f" (healthy eyes stay under {found.cdr_cutoff:.2f} vertically)"
    if found.isnt_violations is not None:
        rule = f"broken ({', '.join(found.isnt_violations)})" if found.isnt_violations else "kept"
    disc_side = {"right": "right of", "left": "left of"}.get(found.eye or "") if found.fovea else None
    lines = {
        "Image": found.modality and f"{found.modality}, {quality_text(found)}",
        "Optic disc": disc_side and f"{disc_side} the fovea",
        "CDR": cdr,
        "Rim order": found.isnt_order,
        "ISNT rule": rule,
        "Rim thinning": status_text(found),
        "Signs": signs_text(found, opinions=False),
        "Signs by eye, unverified": signs_text(found, opinions=True),
        "Automated probability of glaucoma": (
            None if found.glaucoma_probability is None else f"{found.glaucoma_probability:.2f}"
        ),
    }
    return [f"{name}: {text}" for name, text in lines.items() if text]


def with_evidence(lines: list[str] | tuple[str, ...], request: str) -> str:
    listed = "".join(f"- {line}\n" for line in lines)
    return f"Findings for this image:\n{listed}\n{request}" if lines else request


def cup_is_enlarged(found: Findings) -> bool | None:
    """Whether the vertical CDR is above the healthy limit. None without both."""
    if found.vertical_cdr is None or found.cdr_cutoff is None:
        return None
    return found.vertical_cdr > found.cdr_cutoff


def composed_summary(found: Findings) -> str:
    """Step 5 without a model: what speaks for glaucoma, and whether the probability agrees."""
    points = []
    if cup_is_enlarged(found):
        points.append("an enlarged cup")
    if found.isnt_violations:
        points.append("a broken ISNT rule")
    points += [f"a thin {name} rim" for name, status in (found.rim_status or {}).items() if status != "normal"]
    points += [SIGN_NAMES[sign] for sign, state in (found.signs or {}).items() if state == "present"]
    text = f"The disc shows {', '.join(points)}." if points else "No assessed finding points to glaucoma."
    if (chance := found.glaucoma_probability) is None:
        return text
    agrees = (chance >= 0.5) == bool(points)
    return f"{text} The automated probability of {chance:.2f} {'agrees' if agrees else 'points the other way'}."
