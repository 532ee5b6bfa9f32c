from concurrent.futures import ThreadPoolExecutor

from ctest_exporter.model.gpu import CardDown
from ctest_exporter.sources.gpu import release
from tests.support.tools import exporter


def test_release_returns_once_no_handle_is_held_and_resume_takes_the_cards_back(
    gpus, watch, tmp_path
):
    state = ["--state-dir", tmp_path / "state"]
    watcher = watch()
    assert gpus.in_use
    with ThreadPoolExecutor() as pool:
        in_use_after = pool.submit(lambda: exporter("gpus", "release", *state) and gpus.in_use)
        watcher.until(in_use_after.done)
    assert in_use_after.result() is False
    assert watcher.source.released
    assert [down.released for down in watcher.all(CardDown)] == [True, True]

    restarted = watch()
    assert restarted.source.released
    assert "gpus resume" in restarted.health.detail
    assert gpus.state.inits == 1

    exporter("gpus", "resume", *state)
    watcher.until(lambda: watcher.health.up and watcher.memory("1"))
    assert not watcher.source.released


def test_release_does_not_claim_success_while_a_sampler_lives(gpus, watch, tmp_path):
    watcher = watch()
    assert not release.request(tmp_path / "state", timeout=0.1)
    watcher.poll()
    assert release.request(tmp_path / "state", timeout=10)


def test_release_refuses_a_folder_that_no_agent_has_used(tmp_path):
    result = exporter("gpus", "release", "--state-dir", tmp_path, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "no agent has used" in result.stderr
    assert not list(tmp_path.iterdir())
