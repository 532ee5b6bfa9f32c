"""Fuzzes the reader of test files, which must never raise anything but a stated limit.

pip install atheris && python -m tests.benchmarks.fuzz_test_files -max_total_time=300
"""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ctest_exporter"]):
    from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded
    from tests.sources.testfiles.oracle import evaluate
    from tests.sources.testfiles.test_language import DOUBTS, TREES


def out_of_time(*_):
    raise LimitExceeded("time")


def main():
    folder = Path(tempfile.mkdtemp(prefix="fuzz-test-files-"))
    (folder / "corpus").mkdir()
    for number, text in enumerate([*TREES.values(), *DOUBTS.values()]):
        top = text if isinstance(text, str) else text["CTestTestfile.cmake"]
        (folder / f"corpus/{number}").write_bytes(os.fsencode(top))

    def try_input(data):
        (folder / "CTestTestfile.cmake").write_bytes(data)
        with contextlib.suppress(LimitExceeded, RecursionError, MemoryError):
            signal.setitimer(signal.ITIMER_PROF, 0.1)
            try:
                evaluate(folder)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)

    signal.signal(signal.SIGPROF, out_of_time)
    atheris.Setup([*sys.argv, f"-artifact_prefix={folder}/", str(folder / "corpus")], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
