import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.work import hears_ctrl_c, until

STAND_IN = """#!{python}
import json, os, sys, time
sys.path.insert(0, {root!r})
from tests.support.server import Server
with open("started.jsonl", "a") as log:
    print(json.dumps({{"pid": os.getpid(), "words": sys.argv[1:]}}), file=log)
if sys.argv[2] == "org/huge":
    sys.exit("torch.OutOfMemoryError: CUDA out of memory")
server = Server(int(sys.argv[sys.argv.index("--port") + 1]))
if sys.argv[2] == "org/slow":
    server.reply = lambda body: open("asked", "w").close() or time.sleep(600)
time.sleep(600)
"""


@pytest.fixture
def started(tmp_path, root, monkeypatch):
    (program := tmp_path / "bin" / "vllm").parent.mkdir()
    program.write_text(STAND_IN.format(python=sys.executable, root=str(root)))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in Path("started.jsonl").read_text().splitlines()]


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_models_are_served_in_turn_on_loopback_with_their_options_and_stopped(cli, started, tmp_path):
    (adapter := tmp_path / "tuned").mkdir()
    (adapter / "adapter_config.json").write_text("{}")
    engine = {"max_model_len": 4096, "enforce-eager": True, "limit_mm_per_prompt": {"image": 2}}
    models = [{"name": "vllm:org/a", "engine": engine}, {"name": "vllm:org/b", "adapter": "tuned"}]
    Path("c.yaml").write_text(json.dumps({"graph": "single_shot", "models": models}))
    assert [row["status"] for row in cli.run("--config", "c.yaml")] == ["answered"] * 2
    first, second = started()
    assert first["words"][:-1] == [
        *("serve", "org/a", "--max-model-len=4096", "--enforce-eager", '--limit-mm-per-prompt={"image": 2}'),
        *("--generation-config=vllm", "--host", "127.0.0.1", "--port"),
    ]
    assert f"adapter={adapter}" in second["words"] and not is_running(first["pid"]) and not is_running(second["pid"])


def test_a_server_that_does_not_start_says_why(cli, started):
    assert "CUDA out of memory" in cli.refused("run", "--graph", "single_shot", "--model", "vllm:org/huge")


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_server_stops_however_the_run_ends(started, ending):
    run = subprocess.Popen(
        [sys.executable, "-m", "agentbench", "run", "--graph", "single_shot", "--model", "vllm:org/slow"],
        preexec_fn=hears_ctrl_c,
    )
    assert until(Path("asked").exists)
    run.send_signal(ending)
    assert run.wait() == (130 if ending == signal.SIGINT else -9)
    assert until(lambda: not is_running(started()[0]["pid"]))
