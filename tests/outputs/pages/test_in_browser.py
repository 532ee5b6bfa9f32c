import time

import pytest
from msgspec.structs import replace

from ctest_exporter.model.health import Health
from ctest_exporter.model.live import Live, LiveCard
from ctest_exporter.outputs.pages.report import render_report
from ctest_exporter.outputs.web.server import WebServer
from ctest_exporter.outputs.web.site import Site
from tests.outputs.pages.scenes import make_run, out_of_memory, record
from tests.outputs.web.clients import users
from tests.support.browser import chromium, watched_page
from tests.support.tools import GIB

MARKUP = "</title></text></svg><script>alert(1)</script><img src=x onerror=alert(2)>"
AWKWARD = "Suite/Case.x<int>(1)  [gpu] \"a\" 'b' &amp; {{ 7*7 }} " + "long" * 200
LOGIN = {"username": "ci", "password": "secret"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def scene():
    hog, victim, loads = out_of_memory(time.time() - 15, culprit=MARKUP, victim=AWKWARD)
    steering = make_run("a\u202eb\nc", hog.started, 8, project=MARKUP, outcome="crashed")
    return [hog, replace(victim, notes=(MARKUP,)), steering], loads


@pytest.fixture(scope="module")
def url(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    record(folder, *scene)
    (folder / "web.yml").write_text(users(ci="secret"))
    live = Live(
        (LiveCard("0", MARKUP, True, 80 * GIB, GIB, GIB),),
        (make_run(AWKWARD + "2", time.time() - 2, 2, [(0, GIB)], outcome="unknown"),),
        health=(Health("test_files", False, MARKUP),),
    )
    site = Site(bytes, lambda: live, lambda: None, folder)
    server = WebServer("127.0.0.1:0", folder / "web.yml", site)
    server.start()
    yield server.url
    server.close()


def test_from_a_failure_to_its_culprit_with_names_intact(browser, url):
    with watched_page(browser, http_credentials=LOGIN) as page:
        page.goto(url)
        assert page.locator("#failures a").all_inner_texts() == [r"a\u202eb\nc", AWKWARD]
        assert not page.locator("script, img").count()
        page.locator("#failures a").last.click()
        assert page.inner_text("h1 .name") == AWKWARD
        assert page.inner_text(".notes li") == MARKUP
        assert not page.locator("script, img").count()
        page.click(".holders a")
        assert page.title() == f"{MARKUP} · ctest-exporter"
        page.locator(".bar.failed rect").first.click()
        assert page.inner_text(".cause h2") == "Not enough GPU memory GPU 0"
        page.click("text=Overview")
        page.click(".ranges >> text=6h")
        assert page.inner_text("h1") == "The last 6 h"


def test_the_chart_is_drawn_to_scale(browser, url):
    with watched_page(browser, http_credentials=LOGIN) as page:
        page.goto(url)
        floor, capacity, hog, demand = (
            page.eval_on_selector(f".plot {shape}", "shape => shape.getBBox().y")
            for shape in (".axis", ".capacity", "path:has(+ .demand)", ".demand")
        )
    assert (floor - hog) / (floor - capacity) == pytest.approx(60 / 80, abs=0.01)
    assert (floor - demand) / (floor - capacity) == pytest.approx(91 / 80, abs=0.01)


def test_narrow_screens_and_dark_mode(browser, url, scene):
    backgrounds = set()
    with watched_page(
        browser, http_credentials=LOGIN, viewport={"width": 360, "height": 700}
    ) as page:
        for scheme, path in [("light", "/"), ("dark", f"/runs/{scene[0][1].id}")]:
            page.emulate_media(color_scheme=scheme)
            page.goto(url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_the_policy_would_stop_a_script_that_got_in(browser, scene, tmp_path):
    report = tmp_path / "report.html"
    script = "<script>document.title = 'ran'</script></main>"
    report.write_text(render_report(*scene).replace("</main>", script))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert page.title().endswith("ctest-exporter")


def test_the_report_works_as_a_lone_file(browser, scene, tmp_path):
    (hog, victim, _), _ = scene
    report = tmp_path / "report.html"
    report.write_text(render_report(*scene))
    with watched_page(browser, offline=True) as page:
        page.goto(report.as_uri())
        assert page.is_visible(f"#run-{victim.id} .cause")
        assert not page.is_visible(f"#run-{hog.id}")
        page.click(".holders a")
        assert page.is_visible(f"#run-{hog.id}")
        assert page.inner_text(f"#run-{hog.id} h1 .name") == MARKUP
        assert not page.locator("script, img").count()
