"""Everything that tracking takes in."""

from ctest_exporter.model.gpu import GpuObservation
from ctest_exporter.model.health import Health
from ctest_exporter.model.host import HostObservation
from ctest_exporter.model.log import LogObservation
from ctest_exporter.model.need import NeedsKnown
from ctest_exporter.model.processes import ProcessObservation
from ctest_exporter.model.sharing import SharingObservation

Observation = (
    ProcessObservation
    | LogObservation
    | GpuObservation
    | HostObservation
    | SharingObservation
    | NeedsKnown
    | Health
)
