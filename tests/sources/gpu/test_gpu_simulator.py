"""The simulator acts as a real driver does where other tests rely on it."""

import os
import shutil
import subprocess
import tempfile

import pytest

from ctest_exporter.sources.gpu.source import list_cards
from tests.support.gpu import SimulatedGpus
from tests.support.tools import require, require_root


def test_an_allocation_is_refused_until_the_holder_dies(gpus, hold):
    holder = hold(mib=50 * 1024)
    command = gpus.workload(mib=50 * 1024)
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, refused.stderr) == (1, "CUDA error: out of memory\n")
    holder.kill()
    holder.wait()
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize(
    ("visible", "cards", "expected"), [("0", 1, ["1"]), ("{0}", 1, ["0"]), ("1,{1}", 2, ["0", "1"])]
)
def test_visible_devices_are_ordinals_or_uuids(gpus, hold, monkeypatch, visible, cards, expected):
    gpus.set_cuda_order([1, 0])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible.format(*gpus.uuids))
    pid = hold(cards=cards).pid
    assert [card.gpu for card, memory in list_cards() if pid in memory.processes] == expected


def test_an_unprivileged_user_can_run_a_workload():
    require_root()
    directory = tempfile.mkdtemp()
    try:
        os.chmod(directory, 0o755)
        nobody = [require("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
        subprocess.run([*nobody, *SimulatedGpus(directory).workload(mib=64)], check=True)
    finally:
        shutil.rmtree(directory)
