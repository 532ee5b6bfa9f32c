import json

import pytest

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.reports.profile import heaviest_table, write_profile
from ctest_exporter.sources.peak_files.reader import read_peaks
from tests.history.samples import card, make_run
from tests.support.tools import GIB, MIB


def busy(size, cores, bus, index=0, **fields):
    return card(
        size, index, utilization_peak_ratio=cores, memory_utilization_peak_ratio=bus, **fields
    )


RUNS = [
    make_run("cpu", ended=10),
    make_run("a::b", ended=20, gpus=(busy(600 * MIB, 0.9, 0.1),)),
    make_run("pair", ended=30, gpus=(busy(GIB, 0.5, 0.2), busy(2 * GIB - 1, 0.4, 0.1, 1))),
    make_run("a::b", ended=40, gpus=(busy(500 * MIB, 0.3, 0.29),)),
]


def test_paddles_four_files(tmp_path):
    write_profile(tmp_path / "out", RUNS[::-1])
    files = {path.name: path.read_text() for path in (tmp_path / "out").glob("*.log")}
    assert files["UT_resource.log"] == "cpu:0:0:0\na::b:600:29:90\npair:2048:20:50\n"
    assert files["UT_resource_sort.log"] == "pair:2048:20:50\na::b:600:29:90\ncpu:0:0:0\n"
    assert files["while_list.log"] == "pair\na::b\ncpu\n"
    assert files["run_detail.log"].endswith(
        "\n\n[pair]: \n use_memory:2048 \n memory_utilization:20 \n gpu_utilization:50\n\n"
    )


@pytest.mark.parametrize("name", ["profile.json", "UT_resource.log"])
def test_what_it_writes_can_be_imported(tmp_path, name):
    write_profile(tmp_path, RUNS)
    with (tmp_path / name).open("rb") as file:
        assert read_peaks(file, "p")[0]["p", "a::b"].gpu_bytes == (600 * MIB,)


def test_unknown_is_not_zero(tmp_path):
    runs = [make_run("blind", gpus_watched=False), make_run("cpu")]
    write_profile(tmp_path, runs)
    tests = json.loads((tmp_path / "profile.json").read_text())["tests"]
    assert {t["test"]: t["gpu_memory_peak_bytes"] for t in tests} == {"blind": None, "cpu": 0}
    assert "not measured for 1 test" in heaviest_table(runs)


def test_a_link_is_replaced_and_a_bad_folder_named(tmp_path):
    (tmp_path / "while_list.log").symlink_to(tmp_path / "target")
    write_profile(tmp_path, [make_run("two\nlines")])
    assert not (tmp_path / "target").exists()
    assert (tmp_path / "while_list.log").read_text() == "two\\nlines\n"
    with pytest.raises(UserError, match="cannot write the profile"):
        write_profile(tmp_path / "while_list.log", [])


def test_only_a_shared_cards_utilisation_is_called_an_estimate():
    alone = heaviest_table(RUNS)
    assert [line.split()[-1] for line in alone.splitlines()[2:]] == ["pair", "a::b", "cpu"]
    shared = heaviest_table([make_run(gpus=(busy(GIB, 0.5, 0.2, shared_seconds=1),))])
    assert "~50%" in shared
    assert "estimate" in shared
    assert heaviest_table([]) == "No tests were seen."
