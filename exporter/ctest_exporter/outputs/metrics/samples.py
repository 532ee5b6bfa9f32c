"""One scrape's worth of values, and their text form."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from ctest_exporter.outputs.metrics import catalog
from ctest_exporter.outputs.metrics.catalog import Metric


class Samples(Collector):
    def __init__(self) -> None:
        self._values: defaultdict[Metric, dict[tuple[str, ...], float]] = defaultdict(dict)

    def add(self, metric: Metric, value: float | None, *labels: str) -> None:
        """Unknown is left out. Equal label sets add up, as two of them would spoil the scrape."""
        if value is not None:
            values = self._values[metric]
            values[labels] = values.get(labels, 0) + value

    def collect(self) -> Iterator[Family]:
        for metric in catalog.ALL:
            if metric in self._values:
                kind = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
                family = kind(metric.name, metric.help, labels=metric.labels)
                for labels, value in self._values[metric].items():
                    family.add_metric(labels, value)
                yield family

    def render(self) -> bytes:
        return generate_latest(self)
