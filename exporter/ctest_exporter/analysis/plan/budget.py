"""How much of the host a plan may use."""

from collections.abc import Sequence

from ctest_exporter.analysis.plan.model import MIB
from ctest_exporter.errors import UserError
from ctest_exporter.model.gpu import Card, CardMemory


def given_cards(cards: Sequence[Card], visible: str | None) -> list[Card]:
    """Those that CUDA_VISIBLE_DEVICES names, by index or by the start of a UUID."""
    if visible is None or not cards:
        return list(cards)
    chosen: list[Card] = []
    for word in map(str.strip, visible.split(",")):
        if word in ("", "NoDevFiles") or word.startswith("-"):  # CUDA's list ends here
            break
        if word.isdigit():
            named = [card for card in cards if str(card.index) == word][:1]
        else:
            named = [card for card in cards if card.uuid.startswith(word)]
        if len(named) != 1:
            known = ", ".join(f"{card.gpu} ({card.uuid})" for card in cards)
            raise UserError(f"CUDA_VISIBLE_DEVICES names {word!r}, but the cards are {known}")
        chosen += named
    return list(dict.fromkeys(chosen))


def free_mib(memory: CardMemory, free_ram_bytes: int, fraction: float) -> int:
    """A card with no memory of its own draws on the host's."""
    if memory.capacity_bytes is None:
        return share_mib(free_ram_bytes, fraction)
    return share_mib(memory.capacity_bytes - (memory.used_bytes or 0), fraction)


def share_mib(free_bytes: int, fraction: float) -> int:
    return max(int(free_bytes * fraction / MIB), 0)
