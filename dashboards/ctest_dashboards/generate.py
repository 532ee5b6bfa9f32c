"""Writes the dashboards and rules."""

import json
from pathlib import Path
from typing import Any

import yaml

from ctest_dashboards.boards import fleet, health, hotspots, memory, one_test
from ctest_dashboards.rules import alerts, recording
from ctest_dashboards.settings import Settings

HEADER = "# Written by `ctest-exporter generate`. Change its settings, not this file.\n"


def dashboards(settings: Settings) -> dict[str, dict[str, Any]]:
    boards = [module.build(settings) for module in (fleet, hotspots, memory, one_test, health)]
    return {board["uid"]: board for board in boards}


def write_all(out: Path, settings: Settings = Settings()) -> list[Path]:  # noqa: B008
    """Writes dashboards/*.json and rules/*.yml under `out`, and returns their paths."""
    texts = {}
    for name, dashboard in dashboards(settings).items():
        texts[out / "dashboards" / f"{name}.json"] = json.dumps(dashboard, indent=2) + "\n"
    for name, rules in [("recording", recording), ("alerts", alerts)]:
        body = yaml.safe_dump({"groups": rules.groups(settings)}, sort_keys=False, width=100)
        texts[out / "rules" / f"{name}.yml"] = HEADER + body
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(texts)
