"""Every recorded name and outcome equals ctest's."""

import subprocess
import time

import pytest

from tests.support.log_text import footer, header
from tests.support.programs import python
from tests.support.suite import outcomes, verdicts
from tests.support.tools import cmake_tool, require, wait_for


def add_every_kind_of_ending(suite, pause):
    def shell(name, script, **properties):
        suite.add(name, "sh", "-c", f"{pause}{script} # {name}", **properties)

    shell("passes", "exit 0")
    shell("fails", "exit 3")
    shell("segfaults", "kill -SEGV $$")
    shell("is_killed", "kill -KILL $$", TIMEOUT=60)
    shell("times_out", "sleep 30", TIMEOUT=1)
    shell("orphan_holds_the_pipe", "(sleep 2 &)", TIMEOUT=1)
    shell("will_fail_and_does", "exit 1", WILL_FAIL="ON")
    shell("will_fail_but_passes", "exit 0", WILL_FAIL="ON")
    shell("will_fail_but_aborts", "kill -ABRT $$", WILL_FAIL="ON")
    shell("skips_by_code", "exit 77", SKIP_RETURN_CODE=77)
    shell("could_skip_by_code", "exit 0", SKIP_RETURN_CODE=77)
    shell("skips_by_regex", "echo SKIP", SKIP_REGULAR_EXPRESSION="SKIP")
    shell("passes_by_regex", "echo fine; exit 1", PASS_REGULAR_EXPRESSION="fine")
    shell("lacks_its_regex", "echo other", PASS_REGULAR_EXPRESSION="fine")
    shell("fails_by_regex", "echo bad", FAIL_REGULAR_EXPRESSION="bad")
    shell("disabled", "exit 0", DISABLED="ON")
    shell("lacks_a_file", "exit 0", REQUIRED_FILES="/no/such/file")
    shell("fixture", "exit 1", FIXTURES_SETUP="data")
    shell("needs_the_fixture", "exit 0", FIXTURES_REQUIRED="data")
    suite.add("has_no_program", "/no/such/program")
    crash = f"{pause}kill -SEGV $$"
    suite.add("wrapped_crash", cmake_tool("cmake"), "-E", "env", "A=1", "sh", "-c", crash)


def test_outcomes_equal_ctests(start_agent, suite, ctest):
    add_every_kind_of_ending(suite, pause="sleep 0.1; ")
    agent = start_agent()
    expected = suite.run("-j8", ctest=ctest)

    assert len(expected) == 21
    assert outcomes(agent.wait_for_runs(suite.project, 21)) == expected
    runs = agent.runs_by_test(suite.project, 21)
    assert (runs["fails"]["exit_code"], runs["fails"]["signal"]) == (3, None)
    assert (runs["segfaults"]["exit_code"], runs["segfaults"]["signal"]) == (None, "SIGSEGV")
    assert (runs["wrapped_crash"]["exit_code"], runs["wrapped_crash"]["signal"]) == (1, "SIGSEGV")
    counted = agent.scrape().select("ctest_test_runs_total", project=suite.project)
    assert sorted((s.labels["test"], s.labels["outcome"]) for s in counted) == expected


def test_polling_gives_the_same_outcomes(start_agent, suite):
    add_every_kind_of_ending(suite, pause="sleep 0.4; ")
    agent = start_agent("--process.mode", "polling")
    expected = suite.run("-j8")
    assert outcomes(agent.wait_for_runs(suite.project, 21)) == expected


@pytest.mark.parametrize("mode", ["events", "polling"])
def test_tests_that_end_in_a_millisecond(start_agent, suite, mode):
    suite.add("first", "sleep", "0.5", RUN_SERIAL="ON", COST=9)
    for number in range(300):
        suite.add(f"t{number}", "false" if number % 7 == 0 else "true", number)
    agent = start_agent("--process.mode", mode)
    expected = suite.run("-j16")
    assert outcomes(agent.wait_for_runs(suite.project, 301)) == expected


def test_a_ctest_of_milliseconds_straight_after_a_build(start_agent, suite):
    suite.add("instant", "false")
    agent = start_agent()
    build = ["sh", "-c", 'for n in $(seq 150); do /bin/true; done; exec "$@"', "sh"]
    for _ in range(10):
        suite.run(prefix=build)
    # The agent must get a CPU during those milliseconds, which a loaded host cannot promise.
    assert set(outcomes(agent.wait_for_runs(suite.project, 8))) == {("instant", "failed")}


ENDINGS = """
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
static void *nothing(void *unused) { return unused; }
int main(int argc, char **argv) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, nothing, 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
  return atoi(argv[1]) == 11 ? raise(SIGSEGV) : atoi(argv[1]);
}
"""


def test_instant_threaded_tests_with_mixed_endings(start_agent, suite):
    program = suite.directory / "end"
    compiler = [require("cc"), "-xc", "-", "-pthread", "-o", program]
    subprocess.run(compiler, input=ENDINGS, text=True, check=True)
    suite.add("first", "sleep", "0.3", RUN_SERIAL="ON")
    for number in range(200):
        suite.add(f"t{number}", program, (0, 1, 11, 77)[number % 4], number, SKIP_RETURN_CODE=77)
    agent = start_agent()
    expected = suite.run("-j4")

    recorded = outcomes(agent.wait_for_runs(suite.project, 201))
    differences = [
        (ours, true) for ours, true in zip(recorded, expected, strict=True) if ours != true
    ]
    # Where two processes could not be told apart, the status is withheld rather than guessed.
    withheld = {("failed", "crashed"), ("unknown", "skipped"), ("unknown", "passed")}
    assert {(ours[1], true[1]) for ours, true in differences} <= withheld
    assert len(differences) <= 4


def test_a_program_that_cannot_be_executed_did_not_run(start_agent, suite, ctest):
    suite.add("first", "sleep", "0.2").add("t", suite.script("bad", "#!/no/such/interpreter\n"))
    agent = start_agent()
    expected = suite.run(ctest=ctest)
    assert outcomes(agent.wait_for_runs(suite.project, 2)) == expected


def test_a_death_test_is_no_hidden_crash(start_agent, suite):
    suite.add("t", *python("if not os.fork(): os.abort()\nos.wait(); sys.exit(1)"))
    agent = start_agent()
    suite.run()
    [run] = agent.wait_for_runs(suite.project, 1)
    assert (run["outcome"], run["signal"]) == ("failed", None)


def test_a_ctest_that_stalls_in_mid_block_loses_nothing(start_agent, suite):
    suite.add("loud", "sh", "-c", "yes | head -c 1000000; touch printed; exit 1")
    suite.add("quiet", "sleep", "0.3")
    agent = start_agent()
    running = suite.start("-j2", "--output-on-failure")  # blocks until its output is read
    wait_for((suite.directory / "printed").exists)
    until = time.time() + 2
    wait_for(lambda: agent.scrape().value("ctest_exporter_last_sample_timestamp_seconds") > until)
    expected = verdicts(running.communicate()[0])
    assert outcomes(agent.wait_for_runs(suite.project, 2)) == expected


def test_each_repeat_is_a_run(start_agent, suite, ctest):
    suite.add("third_time_fails", "sh", "-c", "echo >> tally; test $(wc -l < tally) -lt 3")
    suite.add("steady", "sleep", "0.1")
    agent = start_agent()
    expected = suite.run("-j2", "--repeat-until-fail", 5, ctest=ctest)

    assert len(expected) == 8
    assert outcomes(agent.wait_for_runs(suite.project, 8)) == expected


def test_the_command_lines_timeout_counts(start_agent, suite):
    suite.add("slow", "sleep", "30")
    agent = start_agent()
    assert suite.run("--timeout", 1) == [("slow", "timeout")]
    assert outcomes(agent.wait_for_runs(suite.project, 1)) == [("slow", "timeout")]


IMITATIONS = {
    "own_footer": footer("liar", "Passed"),
    "own_header": header(2, "liar"),
    "another_block": footer("liar", "Passed") + header(3, "last") + footer("last", "Failed"),
    "earlier_footer": footer("first", "Failed"),
    "balanced": (
        footer("liar", "Passed")
        + header(9, "ghost")
        + footer("ghost", "Failed")
        + header(2, "liar")
    ),
    "whole_log": "".join(
        header(number, name) + footer(name, "Passed")
        for number, name in enumerate(["first", "liar", "last"], 1)
    ),
}


@pytest.mark.parametrize("mode", ["events", "polling"])
def test_output_that_imitates_the_log_changes_nothing(start_agent, suite, mode):
    suite.add("first", "sleep", "0.3")
    suite.add("liar", "sh", "-c", "sleep 0.1; cat imitation; exit 1")
    suite.add("last", "sleep", "0.1")
    agent = start_agent("--process.mode", mode)
    expected = []
    for text in IMITATIONS.values():
        (suite.directory / "imitation").write_text(text)
        expected += suite.run()
    assert outcomes(agent.wait_for_runs(suite.project, len(expected))) == sorted(expected)


def test_a_block_written_straight_into_the_log_changes_nothing(start_agent, suite):
    blocks = header(2, "next") + footer("next", "Failed") + header(1, "liar")
    (suite.directory / "imitation").write_text(blocks + footer("liar", "Passed"))
    suite.add("liar", "sh", "-c", "cat imitation >&3 && sleep 1.5 && exit 4")
    suite.add("next", "sleep", "0.1")
    agent = start_agent()
    suite.run()

    runs = agent.wait_for_runs(suite.project, 2)
    assert outcomes(runs) == [("liar", "failed"), ("next", "passed")]
    assert runs[1]["exit_code"] == 4
