"""A run as `runs` printed it, perhaps with fields left out since."""

import math
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctest_exporter.model.need import peaks_of
from ctest_exporter.model.run import Coverage, GpuUse, Outcome, Run
from ctest_exporter.sources.peak_files.entries import Entry, name, size


class CardRecord(Struct):
    memory_peak_bytes: float | None


class RunRecord(Struct):
    test: str
    project: str | None = None
    outcome: Outcome = "passed"
    coverage: Coverage = "events"
    started: float | None = None
    ended: float | None = None
    seconds: float | None = None
    memory_peak_bytes: float | None = None
    memory_mapped_bytes: float | None = None
    gpus: list[CardRecord] | None = None
    gpus_watched: bool = True
    ports: tuple[Annotated[int, Meta(ge=0, le=65535)], ...] = ()

    def as_entry(self, place: str) -> Entry:
        """It teaches exactly what the run itself would."""
        seconds = self.seconds
        if seconds is None and self.started is not None and self.ended is not None:
            seconds = self.ended - self.started
        if not 0 <= (seconds or 0) < 1e9:
            raise ValueError(f"{seconds:g} seconds is not a possible duration")
        run = Run(
            id="",
            session="",
            project=name(self.project) if self.project else "",
            test=name(self.test),
            outcome=self.outcome,
            coverage=self.coverage,
            started=0,
            ended=math.inf if seconds is None else seconds,
            memory_peak_bytes=size(self.memory_peak_bytes),
            memory_mapped_bytes=size(self.memory_mapped_bytes) or 0,
            gpus=tuple(GpuUse(0, "", "", size(card.memory_peak_bytes)) for card in self.gpus or ()),
            gpus_watched=self.gpus_watched and self.gpus is not None,
            ports=self.ports,
        )
        if peaks := peaks_of(run):
            peaks = replace(peaks, seconds=seconds)
        return Entry(place, run.project, run.test, peaks, self.ended or 0)
