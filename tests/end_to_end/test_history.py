import json

from tests.support.suite import Suite
from tests.support.tools import exporter


def test_why_answers_as_the_very_next_command(tmp_path, start_agent):
    agent = start_agent()
    suite = Suite(tmp_path / "build").add("fine", "true")
    suite.add("broken", "sh", "-c", "sleep 0.2; exit $STATUS")
    flags = ["--json", "--project", suite.project, "--state-dir", agent.state_dir]
    suite.run(env={"STATUS": "3"})
    (answer,) = json.loads(exporter("why", "--last", *flags).stdout)
    assert (answer["run"]["test"], answer["causes"]) == ("broken", [])

    suite.run(env={"STATUS": "4"})
    latest = json.loads(exporter("why", "broken", *flags).stdout)
    assert latest["run"]["started"] > answer["run"]["ended"]


def test_metrics_outlive_a_corrupt_store_and_its_runs_are_not_lost(tmp_path, start_agent):
    path = tmp_path / "state/history.sqlite"
    path.parent.mkdir()
    path.write_bytes(b"garbage" * 999)
    agent = start_agent()
    suite = Suite(tmp_path / "build").add("a", "sleep", "0.2")
    suite.run()
    agent.wait_for_value("ctest_test_running", 0, project=suite.project, test="a")
    assert "damaged" in agent.log
    assert path.rename(tmp_path / "kept").read_bytes() == b"garbage" * 999
    assert [run["test"] for run in agent.wait_for_runs(suite.project, 1)] == ["a"]
