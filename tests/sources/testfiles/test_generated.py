"""Trees that each CMake version really generates, with real test frameworks."""

import subprocess
from pathlib import Path

import pytest

from tests.sources.testfiles.oracle import assert_agrees, evaluate, load, names, write_tree
from tests.support.tools import CTEST_VERSIONS, cmake_tool, require, unavailable

CASES = """
#include <gtest/gtest.h>
TEST(Plain, Case) {}
TEST(Plain, DISABLED_Off) {}
struct Valued : testing::TestWithParam<int> {};
TEST_P(Valued, Takes) {}
INSTANTIATE_TEST_SUITE_P(Some, Valued, testing::Range(0, 2));
template <class T> struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<int>);
TYPED_TEST(Typed, Works) {}
"""

# The program is compiled once, so each project only has to copy it into place.
PROJECT = r"""
cmake_minimum_required(VERSION 3.16...4.0)
project(generated C)
include(CTest)
include(GoogleTest)
function(add_cases target)
  add_executable(${target} empty.c)
  add_custom_command(TARGET ${target} POST_BUILD COMMAND cp ${CASES} $<TARGET_FILE:${target}>)
  gtest_discover_tests(${target} TEST_PREFIX ${target}. DISCOVERY_TIMEOUT 60 ${ARGN})
endfunction()
add_cases(after PROPERTIES LABELS gpu TIMEOUT 9)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.18)
  add_cases(before DISCOVERY_MODE PRE_TEST EXTRA_ARGS "a b")
  add_test(NAME "odd name [1] <x>" COMMAND after)
endif()
add_test(NAME wrapped COMMAND
  ${CMAKE_COMMAND} -E env "A=\"1\"" $<TARGET_FILE:after> "\${x}" "a\\b" "")
add_test(NAME only_debug COMMAND after CONFIGURATIONS Debug)
set_tests_properties(wrapped PROPERTIES ENVIRONMENT "A=1;B=x\\;y" WILL_FAIL ON)
add_subdirectory(sub)
"""
SUB = """
set_directory_properties(PROPERTIES LABELS folder)
add_test(old_form /bin/echo "two\nlines")
add_test(NAME elsewhere COMMAND /bin/true WORKING_DIRECTORY /usr)
"""


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    if not Path("/usr/include/gtest").exists():
        unavailable("libgtest-dev is not installed")
    folder = write_tree(tmp_path_factory.mktemp("cases"), {"cases.cpp": CASES})
    run(require("g++"), folder / "cases.cpp", "-o", folder / "cases", "-lgtest_main", "-lgtest")
    return folder / "cases"


def configure(version, folder, cases, generator):
    require("ninja")
    files = {"CMakeLists.txt": PROJECT, "sub/CMakeLists.txt": SUB, "empty.c": "int main() {}"}
    source, build = write_tree(folder / "source", files), folder / "build"
    run(
        cmake_tool("cmake", version), "-G", generator, "-S", source, "-B", build, f"-DCASES={cases}"
    )
    return build


@pytest.mark.parametrize("version", CTEST_VERSIONS)
def test_single_configuration(tmp_path, cases, version):
    build, ctest = configure(version, tmp_path, cases, "Ninja"), cmake_tool("ctest", version)
    assert "after_NOT_BUILT" in names(assert_agrees(ctest, build))

    run(cmake_tool("cmake", version), "--build", build)
    if version != "3.16":
        early = evaluate(build)
        assert "has yet to list the tests in" in early.problems[0]
        assert not [name for name in names(early) if name.startswith("before")]

    found = names(assert_agrees(ctest, build))
    assert {"after.Plain.Case", "after.Plain.Off"} <= set(found)
    assert ("before.Plain.Case" in found) == (version != "3.16")
    tree = load(build)
    assert (tree.project, tree.dashboard_timeout) == ("generated", 1500)
    assert load(build / "sub").project == "generated"


@pytest.mark.parametrize("version", ["system", "newest"])
def test_several_configurations(tmp_path, cases, version):
    build = configure(version, tmp_path, cases, "Ninja Multi-Config")
    run(cmake_tool("cmake", version), "--build", build, "--config", "Debug")
    ctest = cmake_tool("ctest", version)
    debug = assert_agrees(ctest, build, "Debug")
    assert {"only_debug", "before.Plain.Case"} <= set(names(debug))
    assert bytes(build / "Debug/after") in debug.programs
    assert "only_debug" not in names(assert_agrees(ctest, build, "Release"))
