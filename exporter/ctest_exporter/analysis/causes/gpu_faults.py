"""An Xid or a lost card during the run."""

from collections import defaultdict
from collections.abc import Iterator

from ctest_exporter.model.gpu import CardDown, XidSeen
from ctest_exporter.model.run import Cause, Run
from ctest_exporter.model.scene import Scene

# The driver logs this while it cleans up after a process that was killed, or after another fault.
_AFTERMATH_XID = 45


def findings(run: Run, scene: Scene) -> Iterator[Cause | str]:
    by_card: defaultdict[str, list[XidSeen | CardDown]] = defaultdict(list)
    for fault in scene.gpu_faults:
        by_card[fault.gpu].append(fault)
    for gpu, faults in by_card.items():
        events = ", ".join(dict.fromkeys(map(_describe, faults)))
        if all(isinstance(f, XidSeen) and f.code == _AFTERMATH_XID for f in faults):
            yield f"GPU {gpu} {events}, which follows a killed process and is no cause itself."
        elif all(isinstance(f, XidSeen) and f.xid_class == "application" for f in faults):
            yield Cause(
                "gpu_fault",
                (),
                f"During the run GPU {gpu} {events}. An Xid names no process, so any test on the "
                "card may have raised it.",
                "Run this test alone under compute-sanitizer.",
                f"GPU {gpu}",
            )
        else:
            yield Cause(
                "gpu_fault",
                (),
                f"During the run GPU {gpu} {events}.",
                "Check the kernel log and the card, and rerun the test on another.",
                f"GPU {gpu}",
            )


def _describe(fault: XidSeen | CardDown) -> str:
    if isinstance(fault, CardDown):
        return f"stopped answering ({fault.reason})"
    return f"reported Xid {fault.code} ({fault.xid_class})"
