"""Each cause, planted in a real suite, is named with its culprit and no bystander."""

import json
import os

import pytest

from tests.support.gpu import SimulatedGpus
from tests.support.host import memory_limit
from tests.support.programs import python
from tests.support.tools import GIB, MIB, cmake_tool, exporter, free_port, wait_for

LISTEN = "s = socket.socket(); s.bind(('127.0.0.1', {})); s.listen(); "


@pytest.fixture
def gpus(tmp_path):
    return SimulatedGpus(tmp_path / "gpus", capacities=[80 * GIB, 80 * GIB])


def shell(command):
    return " ".join(map(str, command))


def why(agent, suite, test="victim"):
    wait_for(lambda: test in {run["test"] for run in agent.runs(suite.project)}, f"{test}'s run")
    flags = ["--state-dir", agent.state_dir, "--project", suite.project]
    return json.loads(exporter("why", "--json", *flags, test).stdout)


def blamed(explanation):
    return [(cause["kind"], sorted(cause["tests"])) for cause in explanation["causes"]]


def explain_while_others_run(agent, suite, *flags, **options):
    running = suite.start("-j8", *flags, **options)
    try:
        return why(agent, suite)
    finally:
        suite.open_gate()
        running.communicate()


def test_gpu_memory(start_agent, suite, gpus):
    suite.add("hog", *gpus.workload(mib=60 * 1024, ready="full", until=suite.gate))
    suite.add("bystander", *gpus.workload(mib=2048, until=suite.gate))
    suite.add("on_other_card", *gpus.workload(mib=70 * 1024, device=1, until=suite.gate))
    suite.add("victim", *gpus.workload(mib=30 * 1024, after="full", delay=0.5))
    explanation = explain_while_others_run(start_agent(env=gpus.env), suite, env=gpus.env)

    assert blamed(explanation) == [("gpu_memory", ["hog"])]
    assert "hog held 60.5 GiB" in explanation["causes"][0]["evidence"]


def test_host_memory_in_a_container(start_agent, suite):
    suite.add("hog", *python(f"kept = take(250); touch('full'); wait('{suite.gate}')"))
    suite.add("bystander", *python(f"wait('{suite.gate}')"))
    volunteer = "open('/proc/self/oom_score_adj', 'w').write('1000'); "
    suite.add("victim", *python(volunteer + "wait('full'); time.sleep(0.5); take(300)"))
    with memory_limit(400 * MIB) as limited:
        explanation = explain_while_others_run(start_agent(), suite, prefix=limited)

    assert explanation["run"]["signal"] == "SIGKILL"
    assert blamed(explanation) == [("host_memory", ["hog"])]


def test_cpu_starvation(start_agent, suite):
    spin = f"until [ -e {suite.gate} ]; do :; done"
    suite.add("hog", "sh", "-c", f"{spin} & {spin} & {spin} & {spin}")
    suite.add("bystander", *python(f"wait('{suite.gate}')"))
    suite.add("victim", *python("burn(1)"), TIMEOUT=2.5)
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    explanation = explain_while_others_run(start_agent(), suite, prefix=one_cpu)

    [(kind, tests)] = blamed(explanation)
    assert (kind, explanation["run"]["outcome"]) == ("cpu_starvation", "timeout")
    assert "hog" in tests
    assert "bystander" not in tests


def test_a_distributed_test_loses_its_checkpoint(start_agent, suite, gpus):
    """Was it the GPU or the checkpoint path? Both are shared, and only one matters."""
    on_gpu = shell(gpus.workload(mib=1024, cards=2, until=suite.gate))
    done = suite.directory.parent / "overwritten"
    victim = f"echo 1 > model.ckpt; touch saved; until [ -e {done} ]; do sleep 0.02; done"
    suite.add("victim", "sh", "-c", f"{on_gpu} >&- 2>&- & {victim}; kill $!; grep 1 model.ckpt")
    culprit = f"until [ -e saved ]; do sleep 0.02; done; echo 2 > model.ckpt; mkdir {done}"
    suite.add("culprit", "sh", "-c", f"{culprit}; {on_gpu}")
    suite.add("bystander", "sh", "-c", f"echo 3 > own.ckpt; echo > /dev/null; {on_gpu}")
    explanation = explain_while_others_run(start_agent(env=gpus.env), suite, env=gpus.env)

    assert blamed(explanation) == [("shared_path", ["culprit"])]
    assert f"{suite.directory}/model.ckpt" in explanation["causes"][0]["evidence"]


def test_a_lone_two_card_test_segfaults(start_agent, suite, gpus):
    gpus.set_peer_access(False)
    workload = gpus.workload(mib=1024, cards=2, seconds=0.5, signal=11)
    suite.add("victim", cmake_tool("cmake"), "-E", "env", "A=1", *workload)
    agent = start_agent(env=gpus.env)
    suite.run(env=gpus.env)

    explanation = why(agent, suite)
    assert (explanation["causes"], explanation["run"]["signal"]) == ([], "SIGSEGV")
    notes = " ".join(explanation["notes"])
    assert "SIGSEGV" in notes
    assert "GPUs 0 and 1, which have no peer-to-peer access" in notes
    assert agent.scrape().by("cause", "ctest_test_failure_causes_total", project=suite.project) == {
        "none": 1
    }


def test_shared_port(start_agent, suite):
    port = free_port()
    suite.add("server", *python(LISTEN.format(port) + f"touch('up'); wait('{suite.gate}')"))
    suite.add("bystander", *python(LISTEN.format(0) + f"wait('{suite.gate}')"))
    suite.add("victim", *python("wait('up'); " + LISTEN.format(port)))
    explanation = explain_while_others_run(start_agent(), suite)

    assert blamed(explanation) == [("shared_port", ["server"])]
    assert f"tcp port {port}" in explanation["causes"][0]["evidence"]


def test_a_port_held_outside_the_tests_is_no_listeners_fault(start_agent, suite):
    suite.add("bystander", *python(LISTEN.format(0) + f"touch('up'); wait('{suite.gate}')"))
    message = "cannot bind 127.0.0.1:8080: Address already in use"
    suite.add("victim", *python(f"wait('up'); sys.exit('{message}')"))
    assert explain_while_others_run(start_agent(), suite)["causes"] == []


def test_a_leaked_process_holds_the_memory(start_agent, suite, gpus):
    survivor = shell(gpus.workload(mib=60 * 1024, ready="full", until=suite.gate))
    script = f"(setsid {survivor} >/dev/null 2>&1 &); until [ -e full ]; do sleep 0.02; done"
    suite.add("leaky", "sh", "-c", script)
    suite.add("victim", *gpus.workload(mib=30 * 1024, delay=0.4), DEPENDS="leaky")
    explanation = explain_while_others_run(start_agent(env=gpus.env), suite, env=gpus.env)
    assert blamed(explanation) == [("leaked_process", ["leaky"])]


def test_a_leaked_process_holds_the_port(start_agent, suite):
    listen = LISTEN.format(free_port())
    detach = f"\nif not os.fork(): os.closerange(1, 4); wait('{suite.gate}')"
    suite.add("leaky", *python("os.open('/', 0); " + listen + detach))
    suite.add("victim", *python(listen), DEPENDS="leaky")
    explanation = explain_while_others_run(start_agent(), suite)
    assert blamed(explanation) == [("leaked_process", ["leaky"])]


@pytest.mark.parametrize("fault", ["Xid 79", "stopped answering"])
def test_gpu_fault(start_agent, suite, gpus, fault):
    suite.add("victim", *gpus.workload(mib=1, until=suite.gate, exit_code=1))
    suite.add("on_other_card", *gpus.workload(mib=1, device=1, until=suite.gate, exit_code=1))
    agent = start_agent(env=gpus.env)
    running = suite.start("-j2", env=gpus.env)
    wait_for(lambda: agent.scrape().by("gpu", "ctest_gpu_tests") == {"0": 1, "1": 1})
    if fault == "Xid 79":
        gpus.raise_xid(0, 79)
        agent.wait_for_value("ctest_gpu_xid_errors_total", 1, gpu="0", **{"class": "hardware"})
    else:
        gpus.lose(0)
        agent.wait_for_value("ctest_gpu_up", 0, gpu="0")
    suite.open_gate()
    running.communicate()

    explanation = why(agent, suite)
    assert blamed(explanation) == [("gpu_fault", [])]
    assert fault in explanation["causes"][0]["evidence"]
    assert why(agent, suite, "on_other_card")["causes"] == []


def test_unrelated_failures_on_a_busy_host_get_no_cause(start_agent, suite, gpus):
    (suite.directory / "input").write_text("shared, but only read")
    suite.add("listener", *python(LISTEN.format(0) + "time.sleep(3)"), COST=9)
    endings = [
        "exit 1",
        "kill -SEGV $$",
        "kill -KILL $$",
        "echo 'CUDA out of memory. Tried to allocate 900 GiB'; exit 1",
        "echo 'terminate called after throwing std::bad_alloc'; kill -ABRT $$",
    ]
    for number in range(100):
        work = shell(gpus.workload(mib=1024 + number, seconds=0.2))
        files = f"cat input > /dev/null; echo > out{number}; rm out{number}"
        ending = "sleep 9" if number % 25 == 0 else endings[number % len(endings)]
        limit = 1 if number % 25 == 0 else 60
        suite.add(f"t{number}", "sh", "-c", f"{files}; {work}; {ending}", TIMEOUT=limit)
    agent = start_agent(env=gpus.env)
    suite.run("-j8", env=gpus.env)

    failures = [run for run in agent.wait_for_runs(suite.project, 101) if run["test"] != "listener"]
    assert "passed" not in {run["outcome"] for run in failures}
    assert all(run["overlaps"] for run in failures)
    assert len([run["causes"] for run in failures if run["causes"]]) <= 1
