import http.client
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from agentbench.bench.store.reader import StoredRun
from agentbench.report.viewer.resources import Resources
from agentbench.report.viewer.server import Viewer
from tests.support.data import funbench, retina

HOSTILE = "<img src=x onerror=\"document.title='owned'\"></script><script>document.title='owned'</script>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        except Error:
            pytest.skip("Chromium is not installed")
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        expect.set_options(timeout=60_000)
        yield page
        assert not errors and page.title() == "agentbench"
        browser.close()


@contextmanager
def viewing(folder):
    with Viewer(Resources([StoredRun(Path(folder))]), 0) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.02,), daemon=True).start()
        yield viewer
        viewer.shutdown()


def test_cases_are_filtered_searched_paged_and_stepped_through(cli, server, page, tmp_path):
    server.reply = lambda body: "B" if "Your reasoning" in str(body) and "Which eye" in str(body) else "A"
    cli.run("--graph", "single_shot", "--graph", "cot", *funbench(tmp_path, 30), *server.flags)
    with viewing("run") as viewer:
        page.goto(viewer.url)
        for part in ("#heat", "#confusions table", "img[alt='Score against tokens']"):
            expect(page.locator(part).first).to_be_visible()
        page.get_by_role("link", name="Cases").click()
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#cases tbody tr")).to_have_count(10)
        page.get_by_label("Arms disagree").check()
        expect(page.locator("#count")).to_have_text("30 of 60 cases")
        page.get_by_label("Arm", exact=True).select_option(label="cot")
        page.get_by_label("Wrong").check()
        page.get_by_label("Task").select_option("L2")
        page.get_by_label("Status").select_option("answered")
        page.get_by_label("Search").fill("ODIR/1")
        expect(page.locator("#count")).to_have_text("5 of 60 cases")
        page.locator("#cases a").first.click()
        expect(page.locator(".arm")).to_have_count(2)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#case-id")).to_have_text("L2b-laterality:OIA-ODIR/12_left.png")
        page.reload()
        expect(page.locator("#case-id")).to_contain_text("12_left")
        page.keyboard.press("k")
        expect(page.locator("#case-id")).to_contain_text("10_left")


@pytest.mark.parametrize("exported", [False, True])
def test_one_case_shows_its_overlays_and_steps_and_hostile_text_stays_text(cli, server, page, tmp_path, exported):
    retina(500).save(tmp_path / (name := "<b onmouseover=x>#1 100%?.png"))
    cv2.imwrite(
        "mask.png", cv2.circle(cv2.circle(np.zeros((500, 500), np.uint8), (80, 228), 36, 1, -1), (84, 228), 15, 2, -1)
    )
    Path("m.csv").write_text(f"image,mask,glaucoma\n{name},mask.png,0\n")
    server.reply = lambda body: HOSTILE
    cli.run("--graph", "glaucoma_cot", "--data", "m.csv", *server.flags)
    cli("export", "run", "--format", "html", "--out", "page.html")
    with viewing("run") as viewer:
        page.goto(f"{(tmp_path / 'page.html').as_uri() if exported else viewer.url}#/cases")
        page.get_by_role("link", name=name).click()
        expect(page.locator(".report")).to_contain_text(HOSTILE)
        expect(page.locator(".profile polyline")).to_have_count(2)
        expect(page.locator(".graph g.taken")).to_have_count(8)
        for layer, shapes, before in (
            ("Cup", ".cup", 2),
            ("Fovea", ".fovea", 1),
            ("Expert", ".disc.expert", 1),
            ("Rim", ".rim", 4),
        ):
            expect(page.locator(f".stage {shapes}")).to_have_count(before)
            page.get_by_label(layer, exact=True).uncheck()
            expect(page.locator(f".stage {shapes}")).to_have_count(0)
        page.locator("summary", has_text="classify").click()
        expect(page.locator("details[open]")).to_contain_text("7 of 8 model calls")
        page.locator("details[open] img").scroll_into_view_if_needed()
        expect(page.locator("details[open] img")).to_have_js_property("naturalWidth", 672)
        assert page.locator("main b, main script, img[src=x]").count() == 0
        assert ("its limit is 200" in page.locator("#progress").inner_text()) == exported
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.get_by_role("button", name="Light / dark").click()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        page.emulate_media(media="print")
        expect(page.locator(".report")).to_be_visible()
        expect(page.locator(".graph")).to_be_hidden()


def test_a_run_in_progress_is_followed(cli, server, page, tmp_path):
    flags = ["--graph", "single_shot", *funbench(tmp_path, 3), *server.flags]
    cli.run(*flags)
    with closing(sqlite3.connect("run/run.db")) as db, db:
        db.execute("DELETE FROM results WHERE number > 1")
    with viewing("run") as viewer:
        page.goto(f"{viewer.url}#/cases")
        expect(page.locator("#progress")).to_contain_text("2 of 6")
        expect(page.get_by_text("no result")).to_have_count(4)
        cli.run(*flags)
        page.get_by_role("button", name="Show the new results").click()
        expect(page.get_by_text("no result")).to_have_count(0)


def test_the_server_gives_out_nothing_else_and_refuses_foreign_hosts(root, tmp_path):
    shutil.copytree(root / "tests/fixtures/format-1", "run")
    (tmp_path / "private.jpg").write_text("private")
    (link := Path("run/images/00", "0" * 32 + ".jpg")).parent.mkdir(exist_ok=True)
    link.symlink_to(tmp_path / "private.jpg")
    with viewing("run") as viewer:

        def status(path, host="localhost"):
            with closing(http.client.HTTPConnection(*viewer.server_address)) as connection:
                connection.request("GET", path, headers={"Host": host})
                return connection.getresponse().status

        assert viewer.server_address[0] == "127.0.0.1" and status("/data/meta") == 200
        assert status(f"/image/{next(Path('run/images').glob('*/*.png')).name}") == 200
        assert {status("/data/meta", host) for host in ("elsewhere.test", "localhost.elsewhere.test", "")} == {403}
        paths = (
            "/run.db",
            "/image/../../private.jpg",
            "/image/%2e%2e%2fprivate.jpg",
            f"/image/{link.name}",
            "/data/image",
            "/data/case/9",
        )
        assert {status(path) for path in paths} == {404}
