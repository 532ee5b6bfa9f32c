import subprocess

from tests.support.suite import verdicts
from tests.support.tools import REPOSITORY, cmake_tool


def test_the_example_builds_and_runs_with_the_oldest_cmake_and_no_gpu(start_agent, tmp_path):
    cmake, ctest = cmake_tool("cmake", "3.16"), cmake_tool("ctest", "3.16")
    source = REPOSITORY / "examples/suite"
    subprocess.run([cmake, "-S", source, "-B", tmp_path, "-DCMAKE_CUDA_COMPILER="], check=True)
    subprocess.run([cmake, "--build", tmp_path], check=True)
    output = subprocess.check_output([ctest, "-R", "smoke"], cwd=tmp_path, text=True)
    assert verdicts(output) == [("smoke.ends_between_scrapes", "passed")]
    agent = start_agent()
    subprocess.run([ctest, "-j2", "-R", "checkpoint"], cwd=tmp_path, capture_output=True)
    [cause] = agent.runs_by_test("example", 2)["checkpoint.loses_its_file"]["causes"]
    assert (cause["kind"], cause["tests"]) == ("shared_path", ["checkpoint.overwrites_it"])
    refused = subprocess.run([tmp_path / "workload", "--mib", "lots"], capture_output=True)
    assert (refused.returncode, refused.stderr.splitlines()[0]) == (2, b"Bad flag or value: --mib")
