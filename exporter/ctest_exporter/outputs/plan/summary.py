"""What to expect of a plan."""

import os
import shlex
from collections.abc import Iterator, Sequence

from ctest_exporter.analysis.plan.model import MIB, Alone
from ctest_exporter.analysis.plan.planner import Plan
from ctest_exporter.model.names import as_text
from ctest_exporter.outputs.plan.folder import Setting
from ctest_exporter.text import format_bytes, format_seconds, printable

_LIMITING_SHOWN = 5


def summarise(plan: Plan, setting: Setting, project: str, notes: Sequence[str]) -> str:
    host = plan.inputs.host
    budget = [f"GPU {card.gpu} {format_bytes(mib * MIB)}" for card, mib in host.cards.items()]
    budget.append(f"RAM {format_bytes(host.memory_mib * MIB)}")
    flags = [
        f"-j{plan.parallel}",
        *(["-C", setting.configuration] if setting.configuration else []),
    ]
    lines = [
        f"Planned {_tests(len(plan.inputs.tests))} of {project}, "
        f"each with {plan.inputs.margin * 100:g}% over its known peak.",
        f"Budget: {', '.join(budget)}.",
        *_expectation(plan),
        *_alone(plan),
        *_locked(plan),
        "",
        *(f"Note: {note}" for note in (*notes, *_notes(plan))),
        "",
        "Run it with:",
        f"  cd {shlex.quote(os.fspath(setting.out))} && ctest {shlex.join(flags)}",
    ]
    return "\n".join(map(printable, lines))


def _tests(count: int) -> str:
    return "1 test" if count == 1 else f"{count:,} tests"


def _expectation(plan: Plan) -> Iterator[str]:
    claims = plan.claims.by_name.values()
    untimed = sum(claim.seconds is None for claim in claims)
    yield ""
    if untimed == len(claims) or not plan.seconds:
        yield "No test has been timed, so the time cannot be predicted."
        return
    yield (
        f"Expect about {format_seconds(plan.seconds)} at -j{plan.parallel}, against "
        f"{format_seconds(plan.serial_seconds)} serial "
        f"({plan.serial_seconds / plan.seconds:.1f} times as fast)."
    )
    if untimed:
        yield f"That takes {_tests(untimed)} with no known duration to be of the median length."
    limit = plan.bottleneck
    yield f"The tightest limit is {limit.what}, at {format_seconds(limit.seconds)}. Mostly from:"
    for name, seconds in limit.shares[:_LIMITING_SHOWN]:
        yield f"  {format_seconds(seconds):>12}  {as_text(name)}"


def _alone(plan: Plan) -> Iterator[str]:
    for reason in Alone:
        if names := [name for name, claim in plan.claims.by_name.items() if claim.alone is reason]:
            yield from ("", f"Run alone, {reason.value} ({len(names):,}):")
            yield from (f"  {as_text(name)}" for name in names)


def _locked(plan: Plan) -> Iterator[str]:
    if locked := {name: claim.locks for name, claim in plan.claims.by_name.items() if claim.locks}:
        yield from ("", f"Kept apart by locks, as they share a path or port ({len(locked):,}):")
        yield from (f"  {as_text(name)}  ({', '.join(locks)})" for name, locks in locked.items())


def _notes(plan: Plan) -> Iterator[str]:
    claims, inputs = plan.claims, plan.inputs
    if any(claim.alone is Alone.UNMEASURED for claim in claims.by_name.values()):
        yield "A test is measured once it has passed under `ctest-exporter profile` or `serve`."
    if claims.memory_guessed:
        count = _tests(claims.memory_guessed)
        yield f"RAM is unknown for {count}. Each gets the median of the others, if any is known."
    if len(inputs.host.cards) > 1 and not claims.assigns_cards:
        yield "The tests choose their own cards, so together they are kept within the smallest."
    if inputs.own_pools is None and any("RESOURCE_GROUPS" in t.properties for t in inputs.tests):
        yield "The project's RESOURCE_GROUPS take effect only if you give --resource-spec-file."
    yield (
        "Separate ctest processes do not share this budget. "
        "To run two at once, plan each with --host-fraction 0.5."
    )
