"""One six-step report, in any layout, and the findings that it states."""

TITLES = ("Image quality", "CDR", "ISNT", "Signs", "Summary", "Diagnosis")
STEPS = (
    "gradable, right eye",
    "vertical 0.70, horizontal 0.60",
    "order S>N>I>T; inferior severe, superior mild, nasal normal, temporal normal",
    "notching present, RNFL defect absent, disc haemorrhage uncertain",
    "The cup is large.",
    "glaucoma",
)
LEVELS = {"inferior": "severe", "superior": "mild", "nasal": "normal", "temporal": "normal"}
SIGNS = {"notching": "present", "rnfl_defect": "absent", "disc_haemorrhage": "uncertain"}
STATED = {
    "gradable": True,
    "eye": "right",
    "vertical_cdr": 0.7,
    "horizontal_cdr": 0.6,
    "isnt_order": "S>N>I>T",
    "rim_status": LEVELS,
    "signs": SIGNS,
    "summary": "The cup is large.",
}


def report(form="Step {n} {title}: {text}", **texts):
    steps = enumerate(zip(TITLES, STEPS, strict=True), 1)
    return "\n".join(form.format(n=n, title=title, text=texts.get(f"step{n}", text)) for n, (title, text) in steps)
