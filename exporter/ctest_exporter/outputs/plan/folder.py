"""The files of a plan."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ctest_exporter.analysis.plan.claims import card_id
from ctest_exporter.analysis.plan.model import GPU_TURNS, Claim, Pools
from ctest_exporter.analysis.plan.planner import Plan
from ctest_exporter.errors import UserError
from ctest_exporter.outputs.plan.launching import Launching
from ctest_exporter.sources.testfiles.surroundings import CONFIGURATIONS

MARKER = "# Written by `ctest-exporter plan`. Make the plan again rather than edit it."
TEST_FILE = "CTestTestfile.cmake"
_CMAKE_ESCAPES = {"\n": "\\n", "\r": "\\r"}


@dataclass(frozen=True)
class Setting:
    """Where and how a plan is to run."""

    build: Path
    out: Path
    configuration: str
    visible_devices: str | None  # the job's CUDA_VISIBLE_DEVICES
    cards_by_index: bool
    timeout: float | None


def is_plan(folder: Path) -> bool:
    path = folder / TEST_FILE
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MARKER)) == MARKER.encode()


def write_folder(plan: Plan, launching: Launching, setting: Setting) -> None:
    out = setting.out
    files = _render(plan, launching, setting)
    foreign = [name for name in files if os.path.lexists(out / name)]
    if foreign and not is_plan(out):
        raise UserError(f"{out} holds a {foreign[0]} that is not from a plan: choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    # Nothing is replaced until all is written, so a full disk leaves the earlier plan whole.
    drafts = {name: out / f".{name}.{os.getpid()}" for name in files}
    try:
        for name, draft in drafts.items():
            draft.write_bytes(os.fsencode(files[name]))
        drafts["launch.sh"].chmod(0o755)
        for name, draft in drafts.items():
            draft.replace(out / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _render(plan: Plan, launching: Launching, setting: Setting) -> dict[str, str]:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "files"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        comment_start_string="{##",  # the shell has ${#
    )
    templates.filters.update(cmake=_cmake_string, sh=shlex.quote)
    values = _template_values(plan, launching, setting)
    names = (TEST_FILE, "test-properties.cmake", "launch.sh")
    files = {name: templates.get_template(f"{name}.j2").render(values) for name in names}
    pools = plan.claims.pools
    # ctest takes these two from the folder that it runs in.
    customs = (str(setting.build / f"CTestCustom.{suffix}") for suffix in ("cmake", "ctest"))
    return files | {
        "resources.json": _spec(pools),
        "resources-other-cards.json": _spec(pools | {GPU_TURNS: {"host": 1}}),
        "CTestCustom.cmake": f"{MARKER}\n"
        + "".join(f"include({_cmake_string(path)} OPTIONAL)\n" for path in customs),
        "DartConfiguration.tcl": f"{MARKER}\nTimeOut: {setting.timeout or 0:.0f}\n",
    }


def _template_values(plan: Plan, launching: Launching, setting: Setting) -> dict[str, object]:
    claims, cards = plan.claims, plan.inputs.host.cards
    shells = launching.shells(claims)
    launched = [test for test in plan.inputs.tests if shells[test.name]]
    programs = {
        (os.fsdecode(test.name), os.fsdecode(test.command[0])): os.fsdecode(path)
        for test in launched
        if (path := launching.program(test))
    }
    restricted = setting.visible_devices is not None
    return {
        "marker": MARKER,
        "build": str(setting.build),
        "out": str(setting.out),
        "has_cards": bool(cards),
        "has_own_spec": plan.inputs.own_pools is not None,
        "kinds": [kind for kind in claims.pools if kind not in (plan.inputs.own_pools or ())],
        "restricted": restricted,
        "given": setting.visible_devices if restricted else ",".join(card.gpu for card in cards),
        "by_index": setting.cards_by_index,
        "devices": {
            card_id(card): card.gpu if setting.cards_by_index and ":" not in card.gpu else card.uuid
            for card in (cards if claims.assigns_cards else ())
        },
        "configurations": b" ".join(CONFIGURATIONS).decode(),
        "passes_path": any(b"/" not in test.command[0] for test in launched),
        "shells": {os.fsdecode(name): shell for name, shell in shells.items()},
        "programs": programs,
        "properties": {
            os.fsdecode(name): _properties(claims.by_name[name], len(plan.order) - rank)
            for rank, name in enumerate(plan.order)
        },
        "corrections": _corrections(plan),
    }


def _properties(claim: Claim, cost: int) -> dict[str, str]:
    groups = (",".join(f"{kind}:{slots}" for kind, slots in group) for group in claim.groups)
    properties = {
        "COST": str(cost),
        "RESOURCE_GROUPS": ";".join(groups),
        "RESOURCE_LOCK": ";".join(claim.locks),
        "RUN_SERIAL": "ON" if claim.alone else "",
    }
    return {key: value for key, value in properties.items() if value}


def _corrections(plan: Plan) -> list[tuple[str, str, str]]:
    """Properties that would mean something else in the plan's folder."""
    corrections = []
    for test in plan.inputs.tests:
        name = os.fsdecode(test.name)
        if not test.properties.get("WORKING_DIRECTORY", b"/").startswith(b"/"):
            corrections.append((name, "WORKING_DIRECTORY", os.fsdecode(test.directory)))
        if test.properties.get("GENERATED_RESOURCE_SPEC_FILE"):  # ctest takes only one spec
            corrections.append((name, "GENERATED_RESOURCE_SPEC_FILE", ""))
    return corrections


def _spec(pools: Pools) -> str:
    local = {
        kind: [{"id": id_, "slots": slots} for id_, slots in instances.items()]
        for kind, instances in pools.items()
    }
    return json.dumps({"version": {"major": 1, "minor": 0}, "local": [local]}, indent=2) + "\n"


def _cmake_string(text: str) -> str:
    escaped = re.sub(r'[\\"$@\n\r]', lambda c: _CMAKE_ESCAPES.get(c[0], f"\\{c[0]}"), text)
    return f'"{escaped}"'
