"""A benchmark, a tool and a back end, each in one file outside the package, from `run` to the viewer."""

import json
import threading
from pathlib import Path
from urllib.request import urlopen

from agentbench.bench.store.reader import StoredRun
from agentbench.report.viewer.resources import Resources
from agentbench.report.viewer.server import Viewer
from tests.support.data import noise

BENCHMARK = """
from agentbench import Benchmark, Item, Metric, Question, Reference

QUESTION = Question.worded("Is the picture bright?", ("Yes", "No"))

def load(options):
    for number, path in enumerate(sorted(options.data.glob("*.png"))):
        yield Item(path.name, path, QUESTION, Reference(image=path.name, source="mine", truth=("AB"[number == 0],)))

length = Metric(name="length", label="Reply length", range=(0, 100), higher_is_better=False)
brightness = Benchmark("brightness", load, image_size=32, metrics={length: lambda row: len(row.answer.reply)})
"""
TOOL = """
from pydantic import BaseModel
from agentbench import Tool

class Offset(BaseModel):
    offset: int

def measure(scene):
    return Offset(offset=int((scene.weights / "offset.txt").read_text()))

offset = Tool("offset", "Read the offset.", measure, weights=("offset.txt",), findings=lambda found: dict(found))
"""
BACK_END = """
from agentbench import BackEnd, Reply

class Mine(BackEnd):
    async def complete(self, request):
        assert request.images[0].width == 32 or "picture bright" not in request.messages[-1].text
        return Reply(text="A" if '"offset":7' in request.messages[-1].text else "B.", input_tokens=9, output_tokens=1)
"""


def test_they_work_together_and_the_run_opens_without_their_code(cli):
    for name, text in {"suite.py": BENCHMARK, "tool.py": TOOL, "model.py": BACK_END}.items():
        Path(name).write_text(text)
    for number in range(4):
        noise(Path("pictures", f"{number}.png"), number)
    Path("weights").mkdir()
    Path("weights/offset.txt").write_text("7")
    rows = cli.run(
        *("--benchmark", "suite.py:brightness", "--data", "pictures", "--model", "model.py:Mine"),
        *("--tool", "tool.py:offset", "--weights", "weights", "--budget", "unlimited"),
        *("--graph", "single_shot", "--graph", "tools_in_prompt"),
    )
    assert [row["answer"] for row in rows] == [["B"]] * 4 + [["A"]] * 4
    assert rows[-1]["findings"]["extra"] == {"offset": 7}
    for path in Path().glob("*.py"):
        path.unlink()
    assert [arm["overall"] for arm in cli("score", "run", "--json").json["arms"]] == [0.25, 0.75]
    compared = cli("compare", "run", "--resamples", 200).out
    assert "Reply length" in compared and "FunBench" not in compared
    run = StoredRun(Path("run"))
    assert "offset.txt" in run.info.weights
    with Viewer(Resources([run]), 0) as viewer:
        threading.Thread(target=viewer.serve_forever, daemon=True).start()
        meta = json.load(urlopen(f"http://127.0.0.1:{viewer.server_port}/data/meta"))
        viewer.shutdown()
    assert [arm["label"] for arm in meta["arms"]] == ["single_shot", "tools_in_prompt"]
