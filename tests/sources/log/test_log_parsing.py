import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctest_exporter.sources.log.blocks import split_blocks
from ctest_exporter.sources.log.marks import MarkScanner
from ctest_exporter.sources.log.symptoms import find_symptoms
from tests.support.log_text import footer, header

NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12)
NOISE = st.lists(
    st.sampled_from(["1/3 Testing: ", " Test: ", "<end of output>\n", '" end time: x\n"', "\n"])
    | st.text(max_size=20).filter(lambda text: not any(map(str.isdigit, text[-1:]))),
    max_size=6,
).map("".join)


def parse(text, chunk=2**20):
    scanner, data = MarkScanner(), text.encode(errors="replace")
    marks = [m for at in range(0, len(data), chunk) for m in scanner.feed(data[at : at + chunk])]
    return [(block.test, block.verdict) for block in split_blocks(marks, complete=True)[0]]


@settings(max_examples=150)
@given(
    st.lists(st.tuples(NAMES, st.sampled_from(["Passed", "Failed"]), NOISE), max_size=4),
    st.integers(7, 500),
)
def test_any_name_and_output_in_any_pieces(tests, chunk):
    log = "".join(
        header(number, name) + output + "\n" + footer(name, verdict)
        for number, (name, verdict, output) in enumerate(tests, 1)
    )
    assert parse(log, chunk) == [(name, verdict.lower()) for name, verdict, _ in tests]


def block(number, name, verdict="Passed", output=""):
    return header(number, name) + output + footer(name, verdict)


@pytest.mark.parametrize(
    "imitation",
    [
        footer("b", "Passed"),
        footer("a", "Failed"),
        header(2, "b"),
        header(3, "c"),
        footer("b", "Passed") + block(3, "c", "Failed"),
        block(1, "a") + block(2, "b") + block(3, "c", "Failed"),
    ],
)
def test_imitations_read_together_with_their_neighbours(imitation):
    log = block(1, "a") + block(2, "b", "Failed", imitation) + block(3, "c")
    assert parse(log) == [("a", "passed"), ("b", "failed"), ("c", "passed")]


def test_repeats_stay_apart():
    log = block(1, "a") + block(2, "b") + block(1, "a", "Failed") + block(1, "a")
    assert parse(log) == [("a", "passed"), ("b", "passed"), ("a", "failed"), ("a", "passed")]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", "gpu"),
        ("RuntimeError: CUDA error: out of memory", "gpu"),
        ("ResourceExhaustedError: Out of memory error on GPU 0. Cannot allocate 1GB", "gpu"),
        ("NCCL WARN Cuda failure 2 'out of memory'", "gpu"),
        ("CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate", "gpu"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "host"),
        ("Traceback (most recent call last):\nMemoryError", "host"),
    ],
)
def test_out_of_memory_messages(message, kind):
    assert find_symptoms(message.encode())[0] == {f"{kind}_out_of_memory"}


@pytest.mark.parametrize(
    ("message", "ports"),
    [
        ("OSError: [Errno 98] Address already in use", set()),
        ("failed to bind to [::]:29500 (errno: 98 - Address already in use)", {29500}),
        ("port: 29501, useIpv6: 0, code: -98, name: EADDRINUSE", {29501}),
        ("bind on address ('127.0.0.1', 8000): address already in use", {8000}),
    ],
)
def test_address_messages_give_their_port(message, ports):
    assert find_symptoms(message.encode()) == ({"address_in_use"}, ports)
