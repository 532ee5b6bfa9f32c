"""Takes the best ways of following processes that this host permits."""

import errno
from typing import Literal

from ctest_exporter.errors import UserError
from ctest_exporter.model.health import Health
from ctest_exporter.sources.processes.exit_accounting import ExitAccounting
from ctest_exporter.sources.processes.feed import Feed
from ctest_exporter.sources.processes.kernel_events import KernelEvents
from ctest_exporter.sources.processes.polling import Polling

WantedMode = Literal["auto", "events", "polling"]

_REASONS = {
    errno.EPERM: "it takes CAP_NET_ADMIN in the host's user namespace",
    errno.ECONNREFUSED: "it takes the host's network namespace",
}
_ASKED = "polling was asked for"


def choose_feed(wanted: WantedMode, eager: bool = False) -> tuple[Feed, Health]:
    """`eager` polls as fast with no ctest in sight as with one."""
    reason = _ASKED
    if wanted != "polling":
        try:
            return KernelEvents(), Health("process_events", True)
        except OSError as error:
            reason = _reason(error)
    if wanted == "events":
        raise UserError(f"kernel process events are not available: {reason}")
    return Polling(idle_interval=0.002 if eager else 0.05), Health("process_events", False, reason)


def choose_accounting(feed: Feed, events: Health) -> tuple[ExitAccounting | None, Health]:
    if feed.mode == "polling":  # it names threads, which only events can place in a family
        return None, Health("exit_accounting", False, events.detail)
    try:
        return ExitAccounting(), Health("exit_accounting", True)
    except OSError as error:
        return None, Health("exit_accounting", False, _reason(error))


def _reason(error: OSError) -> str:
    return _REASONS.get(error.errno or 0) or error.strerror or str(error)
