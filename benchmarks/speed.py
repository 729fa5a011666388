"""Speed and memory, each beside its peer in one run.

    python benchmarks/speed.py [harness] [latency] [in_process] [tools] [scale]

`harness` needs `pip install inspect-ai`. Imports and model loading are outside every timing.
"""

import asyncio
import base64
import io
import json
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import skimage.data
from PIL import Image
from stage import TASKS, prompt_of, questions, server

from agentbench.bench.execution.runner import Watcher, run_plan
from agentbench.bench.experiment.config import make_experiment
from agentbench.bench.experiment.plan import make_plan
from agentbench.bench.statistics.arm_results import arm_results
from agentbench.bench.statistics.comparison import compare
from agentbench.bench.store.reader import StoredRun
from agentbench.core.registry import DEFAULT_MODEL

CONCURRENCY = 32
PROMPTS = [prompt_of(*task) for task in TASKS.values()]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ours(out: Path, **options: object) -> float:
    """Questions a second, from the model being ready to the last result being stored."""
    plan, marks = make_plan(make_experiment(None, graph="single_shot", out=out, cache=False, **options)), []
    run_plan(plan, Watcher(said=lambda text: marks.append(time.perf_counter())))
    return len(plan.items) / (time.perf_counter() - marks[-1])


def resized(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB").resize((224, 224))


def data_url(path: Path) -> str:
    resized(path).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


async def bare_loop(url: str, paths: list[Path]) -> None:
    """Decodes, resizes and encodes each image once, as the harness does."""
    import openai

    seats = asyncio.Semaphore(CONCURRENCY)

    async def ask(image: str, prompt: str) -> None:
        content = [{"type": "image_url", "image_url": {"url": image}}, {"type": "text", "text": prompt}]
        async with seats:
            await client.chat.completions.create(
                model="m", messages=[{"role": "user", "content": content}], max_tokens=256
            )

    async def one(path: Path) -> None:
        image = await asyncio.to_thread(data_url, path)
        await asyncio.gather(*(ask(image, prompt) for prompt in PROMPTS))

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        await asyncio.gather(*map(one, paths))


def inspect_ai(url: str, paths: list[Path], logs: Path) -> None:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
    from inspect_ai.scorer import exact

    samples = [
        Sample([ChatMessageUser(content=[ContentImage(image=image), ContentText(text=prompt)])], target="A")
        for image in map(data_url, paths)
        for prompt in PROMPTS
    ]
    os.environ["LOCAL_API_KEY"] = "none"
    options = {
        "model_base_url": url,
        "max_connections": CONCURRENCY,
        "max_tokens": 256,
        "log_dir": str(logs),
        "display": "none",
    }
    (log,) = inspect_ai.eval(inspect_ai.Task(samples, scorer=exact()), "openai-api/local/m", **options)
    assert log.status == "success" and log.results.completed_samples == len(samples)


def _inspect_seconds(url: str, paths: list[Path], logs: Path) -> float:
    inspect_ai(url, paths[:2], logs)
    return seconds(lambda: inspect_ai(url, paths, logs))


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, which leaves no patch of asyncio and no memory behind."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def harness(folder: Path) -> str:
    data = questions(folder, 170)
    paths = sorted(data["images"].rglob("*.jpg"))
    with server() as url:
        asyncio.run(bare_loop(url, paths[:2]))
        rates = [
            (
                ours(folder / f"run{n}", model="openai:m", base_url=url, concurrency=CONCURRENCY, **data),
                6 * len(paths) / seconds(lambda: asyncio.run(bare_loop(url, paths))),
                6 * len(paths) / apart(_inspect_seconds, url, paths, folder / "logs"),
            )
            for n in range(3)
        ]
    rate, bare, peer = map(median, zip(*rates, strict=True))
    return f"{rate:.0f} questions a second: {rate / peer:.1f} x Inspect AI, {rate / bare:.2f} x a bare AsyncOpenAI loop"


def latency(folder: Path) -> str:
    data = questions(folder, 400)
    with server(0.2) as url:
        rate = ours(folder / "run", model="openai:m", base_url=url, concurrency=CONCURRENCY, **data)
    return f"{rate * 0.2 / CONCURRENCY:.0%} of the ideal rate against a 200 ms server at concurrency {CONCURRENCY}"


def in_process(folder: Path) -> str:
    from agentbench.core.model import Message
    from agentbench.models.huggingface.generation import chat_text, load_model

    data, (model, processor), plain = questions(folder, 4), load_model(DEFAULT_MODEL.removeprefix("hf:")), {}

    def generate() -> None:
        for path in data["images"].rglob("*.jpg"):
            for prompt in PROMPTS:
                text = chat_text(processor, [Message(prompt, (None,))])
                inputs = processor(text=[text], images=[[resized(path)]], return_tensors="pt")
                new = model.generate(**inputs, max_new_tokens=256, do_sample=False)[0, inputs["input_ids"].shape[1] :]
                plain[path.name, prompt] = processor.decode(new, skip_special_tokens=True).strip()

    peer = 24 / seconds(generate)
    rate, rows = ours(folder / "run", **data), StoredRun(folder / "run").rows(0)
    same = sum(row.answer.reply == plain[Path(row.reference.image).name, row.question.prompt] for row in rows)
    return f"{rate / peer:.1f} x a plain generate loop, with {same} of {len(rows)} replies the same"


def tools(folder: Path) -> str:
    from agentbench.core.image import load_picture
    from agentbench.core.tool import Scene
    from agentbench.tools.glaucoma.rim import measure_rim

    wide = Image.fromarray(skimage.data.retina()).resize((3400, 3400), Image.Resampling.BICUBIC)
    wide.crop((-444, 276, 3844, 3124)).save(path := folder / "large.jpg", quality=95)

    def steps() -> None:
        picture = load_picture(path)
        assert picture.digest and measure_rim(Scene(picture))
        picture.forget()

    works = (steps, lambda: Image.open(path).load(), lambda: cv2.imread(path))
    own, pillow, opencv = (
        median(times) for times in zip(*([seconds(w) for w in works] for _ in range(41)), strict=True)
    )
    return (
        f"steps 1 to 3, decoding included, take {own / pillow:.1f} x a full decode in Pillow and "
        f"{own / opencv:.1f} x one in OpenCV"
    )


def _sized_run(folder: Path, url: str, data: dict[str, Path]) -> tuple[float, float]:
    rate = ours(folder / "run", model="openai:m", base_url=url, concurrency=CONCURRENCY, **data)
    arm_results([StoredRun(folder / "run")])[0].summary()
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scale(folder: Path) -> str:
    """The images are small here, so that 15,302 of them are quick to make."""
    import shutil

    from playwright.sync_api import sync_playwright

    from agentbench.report.viewer.resources import Resources
    from agentbench.report.viewer.server import Viewer

    measured = []
    with server() as url:
        for images in (1530, 15302):
            data = questions(folder / str(images), images, size=96)
            measured.append(apart(_sized_run, folder / str(images), url, data))
    run = folder / "15302" / "run"
    shutil.copytree(run, twin := folder / "twin", ignore=shutil.ignore_patterns("images"))
    comparing = seconds(lambda: compare(arm_results([StoredRun(run), StoredRun(twin)])))
    with Viewer(Resources([StoredRun(run)]), 0) as viewer, sync_playwright() as playwright:
        threading.Thread(target=viewer.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opening = seconds(lambda: (page.goto(f"{viewer.url}#/cases"), page.wait_for_selector("#cases tbody tr")))
    cases = json.loads((run / "run.json").read_text())["data"]["cases"]
    return (
        f"{cases:,} questions: peak memory {measured[1][1]:.0f} MB; "
        f"{measured[0][0] / measured[1][0]:.2f} x the time a question of a run a tenth the size; "
        f"{(run / 'run.db').stat().st_size / cases / 1000:.1f} KB a question; "
        f"two arms compared in {comparing:.0f} s; the list of cases opens in {opening:.1f} s"
    )


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (harness, latency, in_process, tools, scale)}
    for name in sys.argv[1:] or benchmarks:
        with TemporaryDirectory() as scratch:
            print(f"{name}: {benchmarks[name](Path(scratch))}", flush=True)
