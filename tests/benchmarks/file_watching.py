"""How much watching files slows a file-heavy suite, and a compile that runs beside it.

Run as root:  python tests/benchmarks/file_watching.py [--quick]

Each round times both jobs under a real agent with --files.watch true and with false, in alternating
order. The slowdown is the mean over the rounds, with its 95% interval. Needs ctest, make and cc.
"""

import argparse
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

# Each test does nothing but file calls, which is the worst case.
CHURN = r"""
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static char block[4096];
  char path[256];
  const char *kind = argv[1], *name = argv[2];
  int count = atoi(argv[3]), shared = !strcmp(kind, "shared"), tree = !strcmp(kind, "tree");
  if (!strcmp(kind, "append")) {
    int log = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    for (int i = 0; i < count * 12; i++)
      if (write(log, block, 64) != 64) return 1;
    return unlink(name);
  }
  mkdir(name, 0755);
  for (int i = 0; i < count; i++) {
    if (tree) {
      sprintf(path, "%s/%d", name, i / 8 % 64);
      mkdir(path, 0755);
      sprintf(path, "%s/%d/%d", name, i / 8 % 64, i);
    } else {
      sprintf(path, "%s%c%d", name, shared ? '-' : '/', i);
    }
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (write(file, block, sizeof block) < 0 || close(file)) return 1;
    file = open(path, O_RDONLY);
    if (read(file, block, sizeof block) < 0 || close(file) || unlink(path)) return 1;
  }
}
"""
KINDS = {
    "private": "each test churns files in its own folder",
    "shared": "all tests churn files in one folder",
    "tree": "each test churns files across 64 folders",
    "append": "each test appends 64 bytes at a time",
}
HEADERS = ["stdio", "stdlib", "string", "math", "pthread", "signal", "unistd", "sys/socket"]


class Times(NamedTuple):
    wall: float
    cpu: float  # steadier on a busy host, but blind to the CPU that the agent takes away


def timed(command, folder):
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    return Times(time.perf_counter() - started, usage.ru_utime + usage.ru_stime)


def make_suite(folder, churn, kind, jobs, seconds):
    """Tests of about a second each, enough to keep `jobs` cores busy for `seconds`."""
    folder.mkdir()

    def write(tests, count):
        lines = [f"add_test(t{n} {churn} {kind} t{n} {count})\n" for n in range(tests)]
        (folder / "CTestTestfile.cmake").write_text("".join(lines))

    command = ["ctest", f"-j{jobs}"]
    write(jobs, 10_000)
    write(jobs * seconds, int(10_000 / timed(command, folder).wall))
    return command, folder


def make_compile(folder, jobs, seconds):
    folder.mkdir()
    for n in range(40):
        (folder / f"part{n}.h").write_text(f"static int f{n}(int x) {{ return x * {n} % 7; }}\n")
    includes = [f"#include <{name}.h>\n" for name in HEADERS]
    includes += [f'#include "part{n}.h"\n' for n in range(40)]
    calls = " + ".join(f"f{n}(x)" for n in range(40))
    (folder / "unit.c").write_text("".join(includes) + f"int sum(int x) {{ return {calls}; }}\n")

    def write(units):
        objects = " ".join(f"{n}.o" for n in range(units))
        (folder / "Makefile").write_text(f"all: {objects}\n%.o:\n\tcc -O2 -c unit.c -o $@\n")

    command = ["make", "--always-make", "--no-builtin-rules", f"-j{jobs}"]
    write(jobs * 5)
    write(int(jobs * 5 * seconds / timed(command, folder).wall))
    return command, folder


@contextmanager
def agent(state, watch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--web.listen-address={address}", f"--state-dir={state}", f"--files.watch={watch}"]
    command = [sys.executable, "-m", "ctest_exporter", "serve", *flags]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        if not any(b"listening on" in line for line in process.stdout):
            sys.exit("The agent did not start.")
        yield process
        with urllib.request.urlopen(f"http://{address}/metrics") as response:
            watched = b'source_up{source="file_events"} 1' in response.read()
        if watched != (watch == "true"):
            sys.exit(f"With --files.watch={watch}, file events were {'on' if watched else 'off'}.")
    finally:
        process.terminate()
        process.communicate()


def measure(state, watch, jobs):
    """The seconds that each job took, then the agent's share of a core."""
    with agent(state, watch) as process, ThreadPoolExecutor() as pool:
        before = sum(process.cpu_times()[:2])
        seconds = list(pool.map(lambda job: timed(*job), jobs))
        return [*seconds, (sum(process.cpu_times()[:2]) - before) / seconds[0].wall]


def slowdown(on, off):
    # Logarithms, because a plain mean of noisy ratios leans upwards.
    ratios = [100 * math.log(watched / plain) for watched, plain in zip(on, off, strict=True)]
    freedom = len(ratios) - 1
    student = 1.96 + 2.4 / freedom + 4.5 / freedom**2  # close to Student's t from 2 degrees up
    spread = student * statistics.stdev(ratios) / len(ratios) ** 0.5
    return f"{statistics.mean(ratios):+5.1f}% ± {spread:4.1f} of {statistics.mean(off):4.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one suite, in under a minute")
    parser.add_argument("--kind", choices=KINDS, action="append")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, help="length of one run [default: 10, quick: 3]")
    parser.add_argument("--folder", help="where the files go [default: the temporary folder]")
    options = parser.parse_args()
    if options.rounds < 3:
        parser.error("an interval needs at least 3 rounds")
    kinds = options.kind or (["private"] if options.quick else list(KINDS))
    seconds = options.seconds or (3 if options.quick else 10)
    cores = len(os.sched_getaffinity(0))
    jobs = max(1, cores // 2)
    print(f"{cores} cores, Linux {os.uname().release}, -j{jobs} each, {options.rounds} rounds")

    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        root = Path(scratch)
        subprocess.run(
            ["cc", "-O2", "-xc", "-", "-o", root / "churn"], input=CHURN, text=True, check=True
        )
        compile_job = make_compile(root / "compile", jobs, seconds)
        for kind in kinds:
            suite_job = make_suite(root / kind, root / "churn", kind, jobs, seconds)
            results = {"true": [], "false": []}
            for number in range(options.rounds):
                for watch in sorted(results, reverse=bool(number % 2)):
                    results[watch].append(measure(root / "state", watch, [suite_job, compile_job]))
            on, off = (list(zip(*rows, strict=True)) for rows in results.values())
            print(f"{kind}: {KINDS[kind]}")
            for index, job in enumerate(["suite", "compile"]):
                sides = (zip(*side[index], strict=True) for side in (on, off))
                wall, cpu = map(slowdown, *sides)
                print(f"  {job:8} wall {wall}   CPU {cpu}")
            shares = [statistics.mean(side[2]) for side in (on, off)]
            print(f"  agent    {shares[0]:.1%} of a core, against {shares[1]:.1%}", flush=True)


if __name__ == "__main__":
    main()
