import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy import unit
from tests.support.gpu import SimulatedGpus
from tests.support.suite import Suite
from tests.support.tools import GIB, REPOSITORY, free_port, require, require_root

AGENT_UID, CI_UID = 61001, 61002
AS_CI_USER = ["setpriv", f"--reuid={CI_UID}", f"--regid={CI_UID}", "--clear-groups"]

# Each waits for the other by looking at names, which is no use of a file.
HOLDER = """
import os, socket, sys, time
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while not os.path.exists("model"): time.sleep(0.01)
open("model", "w").write("theirs")
os.mkdir("overwritten")
while not os.path.exists("tried"): time.sleep(0.01)
time.sleep(1)
"""
VICTIM = """
import os, socket, sys, time
open("model", "w").write("mine")
while not os.path.exists("overwritten"): time.sleep(0.01)
open("model").read()
time.sleep(0.5)
os.mkdir("tried")
socket.create_server(("127.0.0.1", int(sys.argv[1])))
"""


def test_the_unit_passes_verification(tmp_path):
    installed = tmp_path / unit.UNIT.name
    installed.write_text(unit.UNIT.read_text().replace("/opt/ctest-exporter", sys.prefix))
    result = subprocess.run(
        [require("systemd-analyze"), "verify", installed], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_unit_runs_as_the_user_that_sysusers_creates(tmp_path):
    require_root()
    (tmp_path / "etc").mkdir()
    users = REPOSITORY / "deploy/systemd/sysusers.conf"
    subprocess.run([require("systemd-sysusers"), f"--root={tmp_path}", users], check=True)
    assert [(tmp_path / "etc/passwd").read_text().split(":")[0]] == unit.settings()["User"]


@pytest.fixture
def start_unit(tmp_path, start_agent):
    require_root()
    require("systemd-analyze")
    state = tmp_path / "state"
    state.mkdir(int(*unit.settings()["StateDirectoryMode"], 8))
    os.chown(state, AGENT_UID, AGENT_UID)
    return lambda without=(), env=None: start_agent(
        prefix=unit.sandbox(AGENT_UID, state, without), env=env
    )


def in_container(folder):
    """Another user's ctest, in its own PID, network and mount namespaces and on an overlay."""
    for layer in ("upper", "work"):
        (folder.parent / layer).mkdir(0o700)
        os.chown(folder.parent / layer, CI_UID, CI_UID)
    layers = f"lowerdir={folder},upperdir={folder.parent}/upper,workdir={folder.parent}/work"
    setup = f'ip link set lo up; mount -t overlay -o {layers} overlay /media; cd /media; exec "$@"'
    namespaces = ["--pid", "--fork", "--mount-proc", "--net"]
    return ["unshare", *namespaces, "sh", "-ec", setup, "sh", *AS_CI_USER]


def test_under_the_unit_the_agent_sees_everything_in_a_container(tmp_path, start_unit):
    gpus = SimulatedGpus(tmp_path / "state/gpus", capacities=[80 * GIB])  # it needs to write
    agent = start_unit(env=gpus.env)
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    assert f"Uid:\t{AGENT_UID}\t" in status
    assert "Seccomp:\t2" in status

    suite, port = Suite(tmp_path / "build"), free_port()
    suite.add("holder", require("/usr/bin/python3"), "-c", HOLDER, port)
    suite.add("victim", "/usr/bin/python3", "-c", VICTIM, port)
    verdicts = suite.run("-j2", prefix=in_container(suite.directory))
    assert verdicts == [("holder", "passed"), ("victim", "failed")]

    runs = {run["test"]: run for run in agent.wait_for_runs(suite.project, 2)}
    assert sorted((name, run["outcome"]) for name, run in runs.items()) == verdicts
    assert runs["holder"]["coverage"] == "events"
    assert runs["holder"]["memory_peak_bytes"] > 0
    assert runs["holder"]["disk_written_bytes"] is not None
    sources = agent.scrape().by("source", "ctest_exporter_source_up")
    assert {"process_events", "exit_accounting", "file_events", "ports", "gpu"} <= sources.keys()
    del sources["test_files"]  # any other ctest on the host can spoil it
    assert all(sources.values()), agent.log

    # The interpreter may lie in root's home, so the reader drops root only once it has loaded.
    as_reader = f"""
import os, runpy, ctest_exporter.commands.main, ctest_exporter.commands.why
os.chdir({str(agent.state_dir)!r}); os.setgroups([]); os.setgid({CI_UID}); os.setuid({CI_UID})
ctest_exporter.commands.main.main()
"""
    setup = f'mount --bind {agent.state_dir} /media; exec "$@"'
    reader = ["unshare", "--mount", "sh", "-ec", setup, "sh", sys.executable, "-c", as_reader]
    why = subprocess.check_output(
        [*reader, "why", "--json", "--state-dir=/media", runs["victim"]["id"]]
    )
    causes = {cause["kind"]: cause["tests"] for cause in json.loads(why)["causes"]}
    assert causes == {"shared_port": ["holder"], "shared_path": ["holder"]}


@pytest.mark.parametrize(
    ("capability", "source"), [("NET_ADMIN", "exit_accounting"), ("SYS_ADMIN", "file_events")]
)
def test_a_source_is_down_without_its_capability(start_unit, capability, source):
    assert capability in unit.capabilities()
    start_unit(without=[capability]).wait_for_value("ctest_exporter_source_up", 0, source=source)


@pytest.mark.parametrize("without", [[], ["SYS_PTRACE"], ["DAC_READ_SEARCH"]])
def test_another_users_descriptors_take_both_capabilities(tmp_path, without):
    require_root()
    with subprocess.Popen(
        [*AS_CI_USER, "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        look = [*unit.sandbox(AGENT_UID, tmp_path, without), "readlink", "-v"]
        result = subprocess.run([*look, f"/proc/{other.pid}/fd/0"], capture_output=True)
    assert b"Permission denied" in result.stderr if without else b"pipe:" in result.stdout


def test_the_unit_blocks_what_its_capabilities_would_otherwise_allow():
    require("systemd-analyze")
    assert unit.capabilities() == unit.capabilities("CapabilityBoundingSet")
    assert not {"mount", "setns", "ptrace", "process_vm_writev", "bpf"} & unit.allowed_calls()
