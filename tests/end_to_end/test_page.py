"""The page in a real browser, from real ctest on simulated cards."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.gpu import SimulatedGpus
from tests.support.tools import GIB, cmake_tool, exporter

HOG = "hog<script>alert(1)</script> [gpu]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])


def add_victim(suite, gpus):
    suite.add("victim", *gpus.workload(mib=30 * 1024, after="full", delay=0.5))


def test_from_the_overview_to_a_culprit_that_still_runs(browser, start_agent, suite, gpus):
    suite.add(HOG, *gpus.workload(mib=60 * 1024, ready="full", until=suite.gate))
    add_victim(suite, gpus)
    agent = start_agent(env=gpus.env)
    ctest = suite.start("-j2", env=gpus.env)
    (victim,) = agent.wait_for_runs(suite.project, 1)

    with watched_page(browser) as page:
        page.goto(agent.url)
        running = page.locator("#running tr", has_text=suite.project)
        expect(running).to_contain_text(HOG)
        expect(running).to_contain_text("60.5 GiB on GPU 0")
        expect(page.locator(".chart", has_text="GPU 0").locator(".legend").first).to_contain_text(
            HOG
        )

        page.click(f'.chart .mark[href$="{victim["id"]}"] circle')
        expect(page.locator(".cause h2")).to_have_text("Not enough GPU memory GPU 0")
        expect(page.locator(".holders")).to_contain_text(f"{HOG} held 60.5 GiB")
        page.click(".holders a")
        expect(page.locator("h1")).to_have_text(f"{HOG} running")

        suite.open_gate()
        ctest.communicate()
        agent.wait_for_runs(suite.project, 2)
        page.reload()
        expect(page.locator("h1")).to_have_text(f"{HOG} passed")


def test_the_report_of_profile(browser, suite, gpus, tmp_path):
    suite.add(HOG, *gpus.workload(mib=60 * 1024, ready="full", until="refused"))
    add_victim(suite, gpus)
    suite.add("release", "touch", "refused", DEPENDS="victim")
    flags = ["--out", tmp_path / "out", "--state-dir", tmp_path / "state"]
    command = ["--", cmake_tool("ctest"), "-j2"]
    exporter("profile", *flags, *command, cwd=suite.directory, env=gpus.env, check=False)

    with watched_page(browser, offline=True) as page:
        page.goto((tmp_path / "out/report.html").as_uri())
        expect(page.locator(".tile b").first).to_have_text("3")
        expect(page.locator("#heaviest td").first).to_contain_text(HOG)
        page.click("#failures a")
        expect(page.locator(":target .holders")).to_contain_text(f"{HOG} held 60.5 GiB")
