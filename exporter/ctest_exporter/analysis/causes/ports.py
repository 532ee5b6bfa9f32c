"""An address that another test was listening on."""

from collections.abc import Iterator

from ctest_exporter.model.run import Cause, Run
from ctest_exporter.model.scene import PortHolder, Scene

_FIRST_EPHEMERAL_PORT = 32768


def findings(run: Run, scene: Scene) -> Iterator[Cause | str]:
    if "address_in_use" not in scene.symptoms:
        return
    holders, basis = _likely_holders(scene)
    if not holders:
        yield "It reported an address in use, but no other test was seen listening there."
    if leaks := [holder for holder in holders if holder.leaked]:
        yield Cause(
            "leaked_process",
            _tests(leaks),
            f"It reported an address in use. Processes left behind by {_listening(leaks)}. {basis}",
            "Make the earlier test end all that it starts.",
            _port(leaks[0]),
        )
    if running := [holder for holder in holders if not holder.leaked]:
        yield Cause(
            "shared_port",
            _tests(running),
            f"It reported an address in use while {_listening(running)}. {basis}",
            "Bind port 0 and pass the number on, or give the tests one RESOURCE_LOCK.",
            _port(running[0]),
        )


def _likely_holders(scene: Scene) -> tuple[list[PortHolder], str]:
    """The kernel does not say which address was refused, so other clues must."""
    for ports, basis, is_decisive in (
        (scene.printed_ports, "Its error message names that port.", True),
        (scene.declared_numbers, "Its command or environment names that port.", False),
        (scene.usual_ports, "It listens on that port when it passes.", False),
    ):
        holders = [holder for holder in scene.port_holders if holder.listener.port in ports]
        # Smaller numbers in a message are more likely times or line numbers.
        if holders or (is_decisive and any(port >= 1024 for port in ports)):
            return holders, basis
    if any(1024 <= port < _FIRST_EPHEMERAL_PORT for port in scene.usual_ports):
        return [], ""
    # A port that the kernel picked is rarely the one that another test asks for.
    chosen = [h for h in scene.port_holders if h.listener.port < _FIRST_EPHEMERAL_PORT]
    return chosen or list(scene.port_holders), "Which port it wanted is not known."


def _tests(holders: list[PortHolder]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(holder.test for holder in holders))


def _port(holder: PortHolder) -> str:
    return f"{holder.listener.protocol} port {holder.listener.port}"


def _listening(holders: list[PortHolder]) -> str:
    return ", ".join(f"{holder.test} listened on {_port(holder)}" for holder in holders[:8])
