"""Checks the agent against known truth on a real GPU: python -m tests.hardware.acceptance"""

import json
import os
from contextlib import suppress
from pathlib import Path

import psutil

from tests.hardware.bench import SPIKE_BASE_MIB, main, peak_mib
from tests.support.tools import GIB, MIB, exporter

TOLERANCE_MIB = 16


def peaks(bench):
    """CUDA and PyTorch tests at -j8 get their own names and their true peaks."""
    context = {"cuda": bench.cuda_context_mib, "torch": bench.context_mib(bench.torch)}
    bench.note(f"contexts in MiB, by nvidia-smi: {context}")
    sizes = [("torch", 300 + 700 * n) for n in range(6)] + [
        ("cuda", 64 + 350 * n) for n in range(18)
    ]
    suite, truth = bench.suite(), {}
    for kind, mib in sizes:
        suite.add(f"{kind}_{mib}", *getattr(bench, kind)(mib=mib, seconds=1))
        truth[f"{kind}_{mib}"] = mib + context[kind]
    with bench.agent() as agent:
        bench.run(suite, "-j8")
        runs = agent.wait_for_runs(suite.project, len(truth))
        scrape = agent.scrape()
    if out := os.environ.get("OUT"):
        Path(out, "scrape.prom").write_text(scrape.text)
    exported = scrape.by("test", "ctest_test_gpu_memory_peak_bytes", project=suite.project)
    named = sorted(run["test"] for run in runs) == sorted(truth)
    bench.check(named, f"{len(runs)} runs recorded under the names of {len(truth)} tests")
    for where, seen in (
        ("history", {run["test"]: peak_mib(run) for run in runs}),
        ("metrics", {test: size / MIB for test, size in exported.items()}),
    ):
        errors = {test: seen.get(test, 0) - size for test, size in truth.items()}
        wrong = {test: error for test, error in errors.items() if abs(error) > TOLERANCE_MIB}
        worst = max(errors.values(), key=abs)
        bench.check(not wrong, f"{where}: worst error {worst:+.0f} MiB {wrong or ''}")
    demand = scrape.value("ctest_gpu_oversubscribed_seconds_total", gpu=bench.card.gpu)
    bench.check(not demand, f"oversubscribed for {demand} s with room to spare")
    bench.note(f"sources up: {scrape.by('source', 'ctest_exporter_source_up')}")


def spikes(bench):
    """At least 95% of 20 ms spikes are caught at -j8."""
    tried, spike_mib = 128, 4096
    truth = SPIKE_BASE_MIB + spike_mib + bench.cuda_context_mib
    suite = bench.spike_suite([(20, spike_mib)] * tried)
    with bench.agent() as agent:
        bench.run(suite, "-j8")
        seen = [peak_mib(run) for run in agent.wait_for_runs(suite.project, tried)]
    others = sorted(peak for peak in seen if abs(peak - truth) > TOLERANCE_MIB)
    caught = tried - len(others)
    bench.check(caught >= 0.95 * tried, f"{caught} of {tried} read {truth} MiB; else {others[:12]}")


def busy(bench):
    """GPU busy time is plausible, alone and on a shared card."""
    suite = bench.suite()
    suite.add("alone_half", *bench.cuda(mib=64, seconds=5, busy=0.5), RUN_SERIAL="ON")
    suite.add("shared_idle", *bench.cuda(mib=64, seconds=5))
    for number in range(3):
        suite.add(f"shared_full_{number}", *bench.cuda(mib=66 + 2 * number, seconds=5, busy=1))
    with bench.agent() as agent:
        bench.run(suite, "-j4")
        runs = agent.wait_for_runs(suite.project, 5)
    seen = {run["test"]: round(sum(u["busy_seconds"] or 0 for u in run["gpus"]), 2) for run in runs}
    alone, idle = seen.pop("alone_half"), seen.pop("shared_idle")
    bench.check(1.5 <= alone <= 3.5, f"half busy for 5 s, alone: {alone} s")
    bench.check(idle <= 0.5, f"idle beside busy tests: {idle} s")
    shares = sorted(seen.values())
    bench.check(3.5 <= sum(shares) <= 6.5, f"three that share the card for 5 s: {shares} s")


def demand(bench):
    """Three tests that fit one at a time exceed the card at -j3, and are named."""
    mib = round(0.38 * bench.capacity_mib / 1024) * 1024
    suite, names = bench.suite(), [f"big_{number}" for number in range(3)]
    for number, name in enumerate(names):
        suite.add(name, *bench.cuda(mib=mib, seconds=1.5 + number / 100))
    with bench.agent() as agent:

        def figures(runs):
            agent.wait_for_runs(suite.project, runs)
            scrape = agent.scrape()
            peak, wanted, capacity = (
                scrape.value(f"ctest_gpu_memory_{name}_bytes", gpu=bench.card.gpu) / GIB
                for name in ("peak", "demand", "capacity")
            )
            named = sorted(scrape.by("test", "ctest_gpu_oversubscribed_test_demand_bytes"))
            text = (
                f"use {peak:.1f}, demand {wanted:.1f}, capacity {capacity:.1f} GiB, named {named}"
            )
            return wanted > capacity, named, text

        bench.run(suite, "-j1")
        over, named, text = figures(3)
        bench.check(not over and not named, f"{mib // 1024} GiB each at -j1: {text}")
        outcomes = [outcome for _, outcome in suite.run("-j3")]
        over, named, text = figures(6)
        bench.check(over and named == names, f"at -j3 {outcomes}: {text}")


def profile(bench):
    """`profile` at -j8 gives the memory that it gives one test at a time."""
    suite = bench.suite()
    for number in range(8):
        busy_share = (0, 0.25, 0.5, 1)[number % 4]
        command = bench.cuda(mib=256 + 512 * number, seconds=1.5, busy=busy_share)
        suite.add(f"busy_{busy_share:.0%}_{number}", *command)
    logs = []
    for jobs in ("-j1", "-j8"):
        out = bench.path("profile")
        folders = ["--out", out, "--state-dir", bench.path("state")]
        exporter("profile", *folders, "--", "ctest", jobs, cwd=suite.directory, timeout=90)
        rows = [line.split(":") for line in (out / "UT_resource.log").read_text().splitlines()]
        logs.append({name: (int(mib), int(cores)) for name, mib, _, cores in rows})
    alone, together = logs
    for name, (mib, cores) in sorted(alone.items()):
        mib_8, cores_8 = together[name]
        text = f"{name}: {mib} MiB and {cores}% at -j1, {mib_8} MiB and {cores_8}% at -j8"
        bench.check(mib > 0 and abs(mib - mib_8) <= TOLERANCE_MIB, text)


def why(bench):
    """A PyTorch out-of-memory is blamed on the neighbour that caused it, and on no bystander."""
    ready, done = bench.path("ready"), bench.path("done")
    mib = bench.capacity_mib // 2048 * 1024
    suite = bench.suite()
    suite.add("hog", *bench.cuda(mib=mib + 8192, ready=ready, until=done))
    suite.add("bystander", *bench.cuda(mib=128, until=done))
    suite.add("victim", *bench.torch(mib=mib, seconds=0.3, after=ready))
    suite.add("finish", "touch", done, DEPENDS="victim")
    with bench.agent() as agent:

        def explain(runs, when):
            ready.unlink(missing_ok=True)
            done.unlink(missing_ok=True)
            outcomes = dict(suite.run("-j4", "--timeout", 60))
            assert outcomes["victim"] == "failed", outcomes
            agent.wait_for_runs(suite.project, runs)
            answer = exporter("why", "--json", "--state-dir", agent.state_dir, "victim").stdout
            causes = json.loads(answer)["causes"]
            blamed = [(cause["kind"], cause["tests"]) for cause in causes]
            evidence = " ".join(cause["evidence"] for cause in causes)
            bench.check(blamed == [("gpu_memory", ["hog"])], f"{when}: {blamed} {evidence}")

        explain(4, "never seen to pass")
        bench.run(suite, "-R", "victim")
        explain(9, "once it has passed alone")


def release(bench):
    """`gpus release` leaves no device file open, and `gpus resume` takes the card back."""
    wanted = str(bench.simulator.directory) if bench.simulator else "/dev/nvidia"
    with bench.agent() as agent:

        def open_devices():
            parent, paths = psutil.Process(agent.process.pid), []
            for process in (parent, *parent.children(recursive=True)):
                with suppress(FileNotFoundError):
                    paths += map(os.path.realpath, Path(f"/proc/{process.pid}/fd").iterdir())
            return [path for path in paths if path.startswith(wanted)]

        before = open_devices()
        exporter("gpus", "release", "--state-dir", agent.state_dir)
        after = open_devices()
        bench.check(before and not after, f"{len(before)} open before, {len(after)} after")
        agent.wait_for_value("ctest_exporter_gpus_released", 1)
        exporter("gpus", "resume", "--state-dir", agent.state_dir)
        agent.wait_for_value("ctest_gpu_up", 1, gpu=bench.card.gpu)
        bench.check(open_devices(), "the card is up again after resume")


if __name__ == "__main__":
    main(__doc__, [peaks, spikes, busy, demand, profile, why, release])
