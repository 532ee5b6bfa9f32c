"""Reads one scratch tree both our way and through ctest's own listing."""

import json
import os
import subprocess

from ctest_exporter.analysis.plan import declared
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.testfiles.evaluator import Evaluator
from ctest_exporter.sources.testfiles.loader import load_tree
from ctest_exporter.sources.testfiles.worker import read_tree

ORDERED = ("ENVIRONMENT", "DEPENDS", "REQUIRED_FILES")
SORTED = ("LABELS", "RESOURCE_LOCK", "FIXTURES_SETUP", "FIXTURES_REQUIRED")
FLAGS = ("WILL_FAIL", "DISABLED", "RUN_SERIAL")
NUMBERS = ("TIMEOUT", "PROCESSORS")


def write_tree(directory, files):
    """`files` is the text of the top test file, or texts by path."""
    for name, text in ({"CTestTestfile.cmake": files} if isinstance(files, str) else files).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(os.fsencode(text.replace("@TOP@", str(directory))))
    return directory


def load(directory, configuration="", **options):
    with Root.of_process(os.getpid()) as root:
        return load_tree(root, bytes(directory), configuration.encode(), **options)


def evaluate(directory, configuration=""):
    """Like `load`, without the cost of a child process."""
    place = bytes(directory), configuration.encode()
    with Root.of_process(os.getpid()) as root:
        return read_tree(Evaluator(root, *place), *place)


def names(tree):
    return [os.fsdecode(test.name) for test in tree.tests]


def listed_by_ctest(ctest, directory, configuration=""):
    """None if ctest refuses the tree."""
    command = [ctest, "--show-only=json-v1", *(["-C", configuration] if configuration else [])]
    result = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    if result.returncode or "Error" in result.stderr or "error" in result.stderr:
        return None
    return [_from_json(test) for test in json.loads(result.stdout)["tests"]]


def listed_by_us(tree):
    return [_from_tree(test, test.command[0] in tree.programs) for test in tree.tests]


def assert_agrees(ctest, directory, configuration=""):
    expected = listed_by_ctest(ctest, directory, configuration)
    tree = evaluate(directory, configuration)
    assert expected, "ctest found no tests"
    assert tree.problems == ()
    assert listed_by_us(tree) == expected
    assert [test.index for test in tree.tests] == list(range(1, len(expected) + 1))
    return tree


def _from_json(test):
    properties = {each["name"]: each["value"] for each in test.get("properties", ())}
    kept = {key: properties.get(key) for key in (*ORDERED, *SORTED, *FLAGS, *NUMBERS)}
    return {
        "name": test["name"],
        "command": test.get("command"),  # ctest leaves it out if the program is missing
        "directory": os.path.normpath(properties["WORKING_DIRECTORY"]),
        **{key: value for key, value in kept.items() if value},
    }


def _from_tree(test, program_exists):
    def items(key):
        return list(map(os.fsdecode, declared.items(test, key)))

    properties = {
        **{key: items(key) for key in ORDERED},
        **{key: sorted(set(items(key))) for key in SORTED},
        **{key: declared.is_on(test, key) for key in FLAGS},
        **{key: float(test.properties.get(key, 0)) for key in NUMBERS},
    }
    return {
        "name": os.fsdecode(test.name),
        "command": list(map(os.fsdecode, test.command)) if program_exists else None,
        "directory": os.path.normpath(os.fsdecode(test.directory)),
        **{key: value for key, value in properties.items() if value},
    }
