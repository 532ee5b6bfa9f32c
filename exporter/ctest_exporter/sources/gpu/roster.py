"""Which cards there are and which are down, remembered from one sampler to the next."""

from msgspec.structs import replace

from ctest_exporter.model.gpu import Card, CardDown, CardMemory, CardsListed, GpuObservation


class Roster:
    def __init__(self) -> None:
        self.cards: tuple[Card, ...] = ()
        self.down: dict[str, CardDown] = {}
        self._may_shrink = False

    def follow(self, seen: GpuObservation, now: float) -> list[GpuObservation]:
        """What to pass on for one of a sampler's observations."""
        if isinstance(seen, CardMemory):
            self.down.pop(seen.gpu, None)
        elif isinstance(seen, CardDown):
            return self._mark([seen])
        elif isinstance(seen, CardsListed):
            return self._relist(seen, now)
        return [seen]

    def all_down(self, now: float, reason: str, released: bool = False) -> list[GpuObservation]:
        self._may_shrink |= released  # the administrator may be taking a card out
        return self._mark([CardDown(now, card.gpu, reason, released) for card in self.cards])

    def _mark(self, downs: list[CardDown]) -> list[GpuObservation]:
        news: list[GpuObservation] = []
        for down in downs:
            before = self.down.get(down.gpu)
            if before is None or (before.reason, before.released) != (down.reason, down.released):
                self.down[down.gpu] = down
                news.append(down)
        return news

    def _relist(self, listed: CardsListed, now: float) -> list[GpuObservation]:
        """A lost card cannot tell its name, or is not listed at all. It must still show as down."""
        indexes = {card.index for card in listed.cards}
        uuids = {card.uuid for card in listed.cards}
        known = {card.gpu: card for card in self.cards if card.uuid not in uuids}
        vanished = [
            known.get(card.gpu, replace(card, uuid=""))
            for card in self.cards
            if card.index not in indexes and not self._may_shrink
        ]
        present = [card if card.uuid else known.get(card.gpu, card) for card in listed.cards]
        self.cards = (*present, *vanished)
        self._may_shrink = False
        labels = {card.gpu for card in self.cards}
        self.down = {gpu: down for gpu, down in self.down.items() if gpu in labels}
        downs = [CardDown(now, card.gpu, "the driver no longer lists it") for card in vanished]
        return [replace(listed, cards=self.cards), *self._mark(downs)]
