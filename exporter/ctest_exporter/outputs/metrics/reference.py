"""Rewrites the table at the end of docs/metrics.md from the catalogue."""

import sys
from pathlib import Path

from ctest_exporter.outputs.metrics import catalog

MARKER = "<!-- `make generate` writes everything below this line. -->\n"


def with_current_table(page: str) -> str:
    rows = [
        f"| `{metric.name}` | {metric.type} | {', '.join(metric.labels)} | {metric.help} |\n"
        for metric in catalog.ALL
    ]
    heading = "\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
    return page.partition(MARKER)[0] + MARKER + heading + "".join(rows)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_current_table(path.read_text()))
