import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from agentbench.core.case import GLAUCOMA
from agentbench.core.image import Picture
from agentbench.core.model import Message, Request
from agentbench.core.registry import DEFAULT_MODEL
from agentbench.models.huggingface import generation
from agentbench.models.vllm.server import _is_healthy
from tests.support.data import retina
from tests.support.work import until

pytestmark = pytest.mark.real_model
NAME = DEFAULT_MODEL.removeprefix("hf:")


def test_the_main_job(cli):
    out = cli("run", "--graph", "glaucoma_cot").out
    titles = ("1. Image quality", "2. Cup-to-disc ratio", "3. ISNT rule", "4. Signs", "5. Summary", "6. Classification")
    assert all(words in out for words in (*titles, "[measured]", "[model's opinion]", "is no clinician", "trace"))
    (row,) = cli.rows(next(Path("runs").iterdir()))
    assert (row["answer"], row["usage"]["model_calls"]) == (["B"], 7)


def test_a_reused_prefix_changes_no_reply_and_a_choice_is_kept_to(monkeypatch):
    generate = generation.Generator(*generation.load_model(NAME, dtype="float32"))
    picture = Picture(np.asarray(retina(224)))
    requests = [Request((Message(text, (picture,)),), 8) for text in (GLAUCOMA.prompt, "What colour is this <image>?")]
    reused = [generate(request) for request in requests]
    assert generate(Request(requests[1].messages, 16, choices=("zq_one", "zq_two"))).text in ("zq_one", "zq_two")
    assert [generate.estimate(request) for request in requests] == [reply.input_tokens for reply in reused]
    monkeypatch.setattr(generation, "PREFIX_ARCHITECTURES", ())
    assert [(r.text, r.input_tokens) for r in map(generate, requests)] == [(r.text, r.input_tokens) for r in reused]


def test_openai_against_a_real_transformers_serve(cli, tmp_path):
    source = snapshot_download(NAME, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    copy = Path(
        shutil.copytree(source, tmp_path / "model", copy_function=lambda a, b: Path(b).symlink_to(Path(a).resolve()))
    )
    settings = json.loads((path := copy / "preprocessor_config.json").read_text())
    path.unlink()
    path.write_text(json.dumps({**settings, "do_image_splitting": False}))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        copy,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen([*command, "--dtype", "float32"], env={**os.environ, "HF_HUB_OFFLINE": "1"}) as served:
        try:
            assert until(lambda: _is_healthy(port))
            (row,) = cli.run(
                "--graph", "single_shot", "--model", f"openai:{copy}", "--base-url", f"http://127.0.0.1:{port}/v1"
            )
        finally:
            served.kill()
    assert row["status"] == "answered" and row["usage"]["input_tokens"] > 64 and 0 < row["usage"]["output_tokens"] < 256


def test_with_no_network_and_no_cached_model_the_error_offers_model_none(tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "agentbench", "run", "--graph", "glaucoma_cot"]
    refused = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert refused.returncode == 2 and "--model none" in refused.stderr and "Traceback" not in refused.stderr
    assert subprocess.run([*command, "--model", "none"], env=offline, capture_output=True).returncode == 0
