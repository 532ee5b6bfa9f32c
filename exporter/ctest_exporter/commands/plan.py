"""`plan`: write a folder in which ctest runs a suite within memory."""

import os
import re
from pathlib import Path

import click
import psutil

from ctest_exporter.analysis.plan import budget
from ctest_exporter.analysis.plan.claims import Inputs
from ctest_exporter.analysis.plan.model import Host, Pools
from ctest_exporter.analysis.plan.planner import make_plan
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.errors import UserError
from ctest_exporter.history.store import History
from ctest_exporter.model.testfiles import TestTree
from ctest_exporter.outputs.plan.folder import Setting, is_plan, write_folder
from ctest_exporter.outputs.plan.launching import Launching
from ctest_exporter.outputs.plan.summary import summarise
from ctest_exporter.sources.confined import Root
from ctest_exporter.sources.gpu.source import survey
from ctest_exporter.sources.host import find_limit
from ctest_exporter.sources.testfiles.loader import load_tree
from ctest_exporter.sources.testfiles.resource_spec import read_resource_spec
from ctest_exporter.sources.testfiles.surroundings import configurations_of
from ctest_exporter.text import format_bytes, printable

_NOTEWORTHY_USE = 0.05


def _margin(_context: click.Context, _option: click.Parameter, text: str) -> float:
    found = re.fullmatch(r"(\d{1,4}(?:\.\d*)?|\.\d+) ?(%?)", text.strip())
    # A bare 0.2 could mean a fifth or a fifth of a percent.
    if not found or (not found[2] and 0 < float(found[1]) < 1):
        raise click.BadParameter(f"{text!r} is not a percentage, such as 10%")
    return float(found[1]) / 100


def _fraction(_context: click.Context, _option: click.Parameter, value: float) -> float:
    if not 0 < value <= 1:
        raise click.BadParameter(f"{value:g} is not above 0 and at most 1")
    return value


def _pattern(
    _: click.Context, _option: click.Parameter, text: str | None
) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise click.BadParameter(f"{text!r} is not a regular expression: {error}") from error


@click.command()
@click.argument("build_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to write, in which you then run ctest.",
)
@click.option(
    "--margin", default="5%", callback=_margin, metavar="PERCENT", help="Added to every peak."
)
@click.option(
    "--host-fraction",
    default=1.0,
    callback=_fraction,
    help="The share of free GPU memory and RAM to use, when other ctests run beside this one.",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    default=lambda: len(os.sched_getaffinity(0)),
    show_default="the number of CPUs",
    help="The -j to predict and order for. The plan is safe at any.",
)
@click.option(
    "-C",
    "--config",
    default="",
    metavar="NAME",
    show_default="the one that was built",
    help="The configuration of a multi-config tree.",
)
@click.option(
    "--resource-spec-file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The spec that you would give ctest. The plan's own then includes it.",
)
@click.option(
    "--alone",
    callback=_pattern,
    metavar="REGEX",
    help="Tests to run alone, with all of the job's cards in sight.",
)
@click.option(
    "--cards-by",
    type=click.Choice(["uuid", "index"]),
    default="uuid",
    help="How CUDA_VISIBLE_DEVICES names a test's cards.",
)
@state_dir_option(writes=False)
def command(
    build_dir: Path,
    out: Path,
    margin: float,
    host_fraction: float,
    jobs: int,
    config: str,
    resource_spec_file: Path | None,
    alone: re.Pattern[str] | None,
    cards_by: str,
    state_dir: Path,
) -> None:
    """Write a folder in which `ctest -jN` stays within memory."""
    build, out = (Path(os.path.abspath(folder)) for folder in (build_dir, out))
    with Root.of_process(os.getpid()) as root:
        config, tree = _read_tests(root, build, out, config)
        own_pools = _own_pools(root, tree, resource_spec_file)
    with History.read(state_dir) as history:
        needs, collisions = history.needs(tree.project), history.collisions(tree.project)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    host, notes = _measure_host(visible, host_fraction)
    notes.append(f"Peaks come from {state_dir}; --state-dir chooses another.")
    notes += [f"Tests that were not read will run alone. {problem}" for problem in tree.problems]
    launching = Launching(tree.tests, os.fsencode(config))
    unlaunchable = launching.unlaunchable()
    inputs = Inputs(tree.tests, needs, collisions, host, margin, own_pools, unlaunchable, alone)
    plan = make_plan(inputs, jobs)
    setting = Setting(build, out, config, visible, cards_by == "index", tree.dashboard_timeout)
    try:
        write_folder(plan, launching, setting)
    except OSError as error:
        raise UserError(f"cannot write the plan to {out}: {error.strerror}") from error
    click.echo(summarise(plan, setting, tree.project, notes))


def _read_tests(root: Root, build: Path, out: Path, config: str) -> tuple[str, TestTree]:
    if os.path.realpath(build) == os.path.realpath(out):
        raise UserError("--out must be another folder than the build tree")
    configs = [config] if config else configurations_of(root, bytes(build)) or [""]
    trees = ((name, load_tree(root, bytes(build), os.fsencode(name))) for name in configs)
    config, tree = max(trees, key=lambda each: len(each[1].programs))  # the one that was built
    if not tree.tests:
        reason = tree.problems[0] if tree.problems else "it declares none"
        raise UserError(printable(f"found no tests in {build}: {reason}"))
    if is_plan(build):
        raise UserError(f"{build} is itself a plan: give the build tree")
    return config, tree


def _own_pools(root: Root, tree: TestTree, chosen: Path | None) -> Pools | None:
    generated = (test.properties.get("GENERATED_RESOURCE_SPEC_FILE") for test in tree.tests)
    if not chosen and (declared := tree.resource_spec_file or next(filter(None, generated), None)):
        chosen = Path(os.fsdecode(declared))
    return read_resource_spec(root, chosen) if chosen else None


def _measure_host(visible: str | None, fraction: float) -> tuple[Host, list[str]]:
    """What is free now, and notes on what is not."""
    found = survey()
    if found.problem and not found.absent and not found.cards:
        raise UserError(f"cannot size the cards: {found.problem}")
    notes = [f"Left out: {found.problem}."] if found.problem and not found.absent else []
    memory = dict(found.cards)
    cards = budget.given_cards(list(memory), visible)
    for card in cards:
        used, capacity = memory[card].used_bytes or 0, memory[card].capacity_bytes
        if capacity and used > capacity * _NOTEWORTHY_USE:
            notes.append(f"{format_bytes(used)} of GPU {card.gpu} is in use now, and is left out.")
    by_index = visible and visible[0].isdigit()
    mixed = len({card.model for card in memory}) > 1
    if by_index and mixed and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        notes.append(
            "CUDA_VISIBLE_DEVICES was read as nvidia-smi numbers the cards. CUDA may differ."
        )
    ram = _free_ram_bytes()
    sizes = {card: budget.free_mib(memory[card], ram, fraction) for card in cards}
    return Host(sizes, budget.share_mib(ram, fraction)), notes


def _free_ram_bytes() -> int:
    free = psutil.virtual_memory().available
    limit = find_limit(Path("/proc/self/cgroup").read_bytes(), Path("/sys/fs/cgroup"))
    return min(free, limit.limit_bytes - (limit.used_bytes() or 0)) if limit else free
