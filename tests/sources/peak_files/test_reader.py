import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctest_exporter.errors import UserError
from ctest_exporter.model.names import as_text
from ctest_exporter.model.need import Peaks
from ctest_exporter.outputs.reports.runs import runs_csv, runs_json
from ctest_exporter.sources.peak_files import reader
from ctest_exporter.sources.peak_files.entries import number
from tests.history.samples import ODD_NAMES, card, make_run
from tests.support.tools import GIB, MIB

LOG = "test_a:1234:10:55\nns::café 2:30720:5:100\n[tag] idle:0:0:0\n"
LOGGED = {
    ("", "test_a"): Peaks((1234 * MIB,)),
    ("", "ns::café 2"): Peaks((30 * GIB,)),
    ("", "[tag] idle"): Peaks(()),
}
EXPORTS = {
    "json": lambda runs: b"".join(runs_json(runs)),
    "csv": lambda runs: b"".join(runs_csv(runs, for_terminal=False)),
}


def read(content, project=None):
    raw = content if isinstance(content, bytes) else content.encode()
    return reader.read_peaks(io.BytesIO(raw), project)[0]


def separated_by(separator):
    return "".join(separator.join(line.rsplit(":", 3)) + "\n" for line in LOG.splitlines())


@pytest.mark.parametrize(
    "saved",
    [
        LOG,
        LOG.rstrip(),
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace("\n", "  \n\n  "),
        *(LOG.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *(separated_by(separator) for separator in (",", ";", "\t", "|", " ", "   ", ", ", " : ")),
        "name:memory:memory_utilization:gpu_utilization\n" + LOG,
        "# from the nightly job\n" + LOG,
        f"```text\n{LOG}```\n",
        "sep=;\n" + separated_by(";;").replace("1234", "1.234").replace("55", "55%"),
        separated_by(",").replace("1234", '"1,234"').replace("\n", ",,\n,,,\n"),
        LOG + "test_a:7:0:0\n" * 4,
    ],
)
def test_a_resource_log_as_people_save_it(saved):
    assert read(saved) == LOGGED


@pytest.mark.parametrize("separator", ":,;| ")
def test_a_name_may_hold_the_separator(separator):
    name = "Case<int, float>::a||b;  c"
    assert read(separator.join([name, "1", "2", "3"])) == {("", name): Peaks((MIB,))}


def test_a_reading_below_zero_is_passed_over_by_line():
    assert reader.read_peaks(io.BytesIO(f"{LOG}quick:-312:0:0\n".encode())) == (LOGGED, ["line 4"])


def test_paddles_memory_map():
    content = {
        "both": {"mem_nvidia": 1234.0, "mem_reserved": 512.25, "time": 3.5},
        "missed": {"mem_nvidia": 0, "mem_reserved": 256},
        "cpu": {"mem_nvidia": 0},
        "runs": {"time": 1.25},
        "nothing": {},
    }
    assert read(json.dumps(content), "paddle") == {
        ("paddle", "both"): Peaks((1234 * MIB,), seconds=3.5),
        ("paddle", "missed"): Peaks((256 * MIB,)),
        ("paddle", "cpu"): Peaks(()),
        ("paddle", "runs"): Peaks(seconds=1.25),
    }


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_our_own_files_teach_what_the_runs_would(export):
    runs = [
        *(make_run("shrunk", gpu=size * GIB, ended=at) for at, size in enumerate((9, 1, 2, 1), 2)),
        make_run("shrunk", "failed", gpu=50 * GIB),
        make_run("unseen", coverage="log"),
        make_run("mapped", memory_mapped_bytes=4 * MIB),
        make_run("pair", gpus=(card(GIB), card(3 * GIB, 1)), ports=(80, 29500)),
        make_run("blind", gpus_watched=False),
        make_run("half", gpus=(card(GIB), card(None, 1))),
        make_run("half_blind", gpu=GIB, gpus_watched=False),
        *(make_run(name) for name in ODD_NAMES),
    ]
    assert read(export(runs[::-1])) == {
        ("demo", "shrunk"): Peaks((2 * GIB,), 10 * MIB, 1),
        ("demo", "mapped"): Peaks((), 6 * MIB, 1),
        ("demo", "pair"): Peaks((3 * GIB, GIB), 10 * MIB, 1, (80, 29500)),
        **{("demo", name): Peaks(None, 10 * MIB, 1) for name in ("blind", "half", "half_blind")},
        **{("demo", name): Peaks((), 10 * MIB, 1) for name in ODD_NAMES},
    }


@given(st.text("a1=+-@'\",;:.\t\r\n e#`", min_size=1) | st.text(min_size=1))
def test_any_name_survives_csv_and_is_no_formula(name):
    name = as_text(name.encode())
    content = EXPORTS["csv"]([make_run(name)])
    (row,) = csv.DictReader(io.StringIO(content.decode(), newline=""))
    assert not row["test"].lstrip().startswith(tuple("=+-@"))
    assert list(read(content)) == [("demo", name)]


def test_a_csv_that_went_through_a_spreadsheet():
    content = (
        "Nightly peaks;;;\r\n;;;\r\nGPU memory peak bytes;Test;Seconds;gpus\r\n"
        "1.073.741.824;a;1.234,5;0=1073741824 1=1024\r\n2,147483648E+09;edited;1,125;0=5 1=5\r\n"
    )
    assert read(content) == {
        ("", "a"): Peaks((GIB, 1024), seconds=1234.5),
        ("", "edited"): Peaks((2 * GIB,), seconds=1.125),
    }


@pytest.mark.parametrize(
    ("cell", "style", "value"),
    [
        ("1,234", {"whole": True}, 1234),
        ("1,234", {"decimal_comma": True}, 1.234),
        ("1.234", {}, 1.234),
        ("0,125", {}, 0.125),
        ("1 234 567", {}, 1234567),
        ("1,234.5", {}, 1234.5),
        ("N/A", {}, None),
    ],
)
def test_numbers(cell, style, value):
    assert number(cell, **style) == value


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (LOG + "\nbroken:12:3\n", "line 5: expected name:memory"),
        (LOG + "a:lots:0:0\n", "line 4: 'lots' is not a number"),
        (LOG + "a:1.234:0:0\n", "line 4: .* ambiguous"),
        (LOG + "a:5:0:900\n", "line 4: .* not a percentage"),
        (LOG + ":5:0:0\n", "line 4: the test has no name"),
        (LOG + "a:32212254720:0:0\n", "line 4: .* not a possible peak"),
        (LOG + "\0\0\0", "line 4: a NUL"),
        ("a,1,2,3\nb,1,234,5,6\n", "line 2: it has more figures"),
        ('test,memory_peak_bytes\n"two\nlines",1\nb,-1\n', "line 4: .* not a possible peak"),
        ("test,memory_peak_bytes\na,1,024\n", "line 2: it has 3 cells"),
        ("test,memory_peak_bytes,seconds\na,1024,1\nb,10", "line 3: it has 2 cells"),
        ("test,outcome,memory_peak_bytes\na,fine,1\n", "line 2: .*outcome"),
        ('{"a": {"mem_nvidia": 1},\n "b": }', "line 2: not valid JSON"),
        ('{"a": {"mem_nvidia": 9}, "a": {"mem_nvidia": 1}}', "'a' is given twice"),
        ('{"a": {"mem_nvidia": NaN}}', "test 'a': .* not a possible peak"),
        ('[{"test": "a", "gpus": []}, {"gpus": []}]', "run 2: .*`test`"),
        pytest.param("[" * 10**5, "not valid JSON", id="deep"),
        (b"PK\3\4", "workbook"),
        ("", "no measurement"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(content, complaint):
    with pytest.raises(UserError, match=complaint):
        read(content)


def test_an_endless_file_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", MIB)
    with open("/dev/zero", "rb") as endless, pytest.raises(UserError, match="larger than 1 MiB"):
        reader.read_peaks(endless)


SAMPLES = [LOG.encode(), b'{"a": {"mem_nvidia": 1.5, "time": 2}}']
SAMPLES += [export([make_run(gpu=GIB, id="1", ended=9)]) for export in EXPORTS.values()]


@settings(max_examples=300)
@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 700),
    st.integers(0, 9),
    st.binary(max_size=4) | st.text('",:;[]{}-.e9\r\n').map(str.encode),
)
def test_damage_gives_storable_peaks_or_a_one_line_error(sample, at, cut, junk):
    at %= len(sample)
    try:
        known = read(sample[:at] + junk + sample[at + cut :])
    except UserError as error:
        assert str(error).isprintable()  # noqa: PT017
    else:
        assert all(0 <= size < 2**63 for peaks in known.values() for size in peaks.gpu_bytes or ())
