"""A run of format 2, on scikit-image's photograph with a mock model. It is never regenerated."""

import json
import re
import shutil
from pathlib import Path

import agentbench


def within(old, new):
    """A later version may add fields, and changes none."""
    return all(within(value, new[key]) for key, value in old.items()) if isinstance(old, dict) else old == new


def test_a_run_in_format_2_opens_whole(cli, root):
    folder = shutil.copytree(root / "tests/fixtures/format-2", "run")
    kept = [json.loads(line) for line in (root / "tests/fixtures/format-2.jsonl").read_text("utf-8").splitlines()]
    assert all(within(old, new) for old, new in zip(kept, cli.rows(folder), strict=True))

    run = agentbench.load_run(folder)
    assert [arm["accuracy"] for arm in run.scores["arms"]] == [2 / 3, 2 / 3]
    assert run.scores["arms"][0]["verdicts"]["evidence"] == 1 / 3
    assert list(run.steps.groupby("arm", sort=False).size()) == [22, 7]
    images = re.findall(r"(?:image|overlay): (.+)", cli("trace", folder, 0).out)
    assert images and all(Path(path).is_file() for path in images)
    assert "data:image/webp" in cli("export", folder, "--format", "html").out
    compared = cli("compare", folder, "--by", "site").out
    assert "north" in compared and "openai:j graded 2 of 2" in compared
