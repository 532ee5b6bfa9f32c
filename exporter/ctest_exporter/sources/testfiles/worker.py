"""The child process in which a tree is read, so that a bad one can harm nothing else."""

import os
import resource
import signal
import sys
import time
import warnings

import msgspec

from ctest_exporter.model.names import UNKNOWN_PROJECT, as_text
from ctest_exporter.model.testfiles import TestTree
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles import limits, surroundings
from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded
from ctest_exporter.sources.testfiles.evaluator import Evaluator


def read_tree(evaluator: Evaluator, directory: bytes, configuration: bytes) -> TestTree:
    """All but the project's name."""
    root = evaluator.files.root
    tests = evaluator.evaluate()
    return TestTree(
        UNKNOWN_PROJECT,
        tests,
        tuple(map(as_text, evaluator.problems)),
        surroundings.physical_directories(root, tests),
        surroundings.programs(root, tests, configuration),
        surroundings.dashboard_timeout(root, directory),
        evaluator.resource_spec_file,
    )


def main(root_fd: str, directory_argument: str, configuration_argument: str) -> None:
    """Writes the project's name on a line, in case it gets no further, and then the tree."""
    root = Root(int(root_fd))
    directory, configuration = os.fsencode(directory_argument), os.fsencode(configuration_argument)
    evaluator = Evaluator(root, directory, configuration)
    _confine(evaluator)
    project = surroundings.project_of(root, directory)
    os.write(1, msgspec.json.encode(project or UNKNOWN_PROJECT) + b"\n")
    try:
        tree = read_tree(evaluator, directory, configuration)
    except LimitExceeded as error:
        tree = limits.refusal(UNKNOWN_PROJECT, as_text(os.fsencode(str(error))))
    except RecursionError:
        tree = limits.refusal(UNKNOWN_PROJECT, "blocks nest too deeply")
    except MemoryError:
        tree = limits.refusal(UNKNOWN_PROJECT, f"they need over {limits.MEMORY_BYTES >> 20} MiB")
    signal.setitimer(signal.ITIMER_PROF, 0)
    inner = (surroundings.project_of(root, folder) for folder in evaluator.subdirectories)
    project = project or next(filter(None, inner), UNKNOWN_PROJECT)
    sys.stdout.buffer.write(msgspec.msgpack.encode(msgspec.structs.replace(tree, project=project)))
    sys.stdout.buffer.flush()
    os._exit(0)  # freeing a large tree would only delay the parent


def _confine(evaluator: Evaluator) -> None:
    def check_time(*_: object) -> None:
        earned = limits.CPU_SECONDS_PER_MIB * evaluator.files.bytes_read / 2**20
        allowed = min(limits.CPU_SECONDS_AT_FIRST + earned, limits.CPU_SECONDS)
        if time.process_time() > allowed:
            raise LimitExceeded(f"evaluating them takes over {allowed:.0f} s of CPU time")

    for kind, limit in (
        (resource.RLIMIT_AS, limits.MEMORY_BYTES),
        (resource.RLIMIT_CPU, limits.CPU_SECONDS + 5),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(kind)[1]
        limit = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
        resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGPROF, check_time)
    signal.setitimer(signal.ITIMER_PROF, 0.25, 0.25)
    sys.setrecursionlimit(3000)
    warnings.simplefilter("ignore")
