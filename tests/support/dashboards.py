"""Sends a generated dashboard's queries as Grafana would."""

import math
import re


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def seconds(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[duration[-1]]


class Viewer:
    """Someone who has chosen a time range and a value for each variable."""

    def __init__(self, server, start, end, scrape_interval, **variables):
        self.server = server
        self.start, self.end = start, end
        self.scrape_interval = scrape_interval
        self.variables = variables

    def _filled(self, text, step=0):
        span = round(self.end - self.start)
        values = {
            **self.variables,
            "__range": f"{span}s",
            "__range_s": str(span),
            "__interval": f"{step}s",
            "__rate_interval": f"{max(step + self.scrape_interval, 4 * self.scrape_interval)}s",
        }
        return re.sub(
            r"\$\{(\w+):raw\}|\$([a-z_]+)", lambda found: values[found[1] or found[2]], text
        )

    def options(self, variable):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": self._filled(series)}
        return self.server.api(f"label/{label}/values", start=self.start, end=self.end, **match)

    def ask(self, panel, target):
        """(labels, values) for each series of one query."""
        if target["instant"]:
            found = self.server.query(self._filled(target["expr"]), time=self.end)
            return [(labels, [value]) for labels, value in found]
        shortest = seconds(panel["interval"]) if "interval" in panel else self.scrape_interval
        step = max(shortest, math.ceil((self.end - self.start) / panel["maxDataPoints"]))
        result = self.server.api(
            "query_range",
            query=self._filled(target["expr"], step),
            start=self.start // step * step,
            end=self.end // step * step,
            step=step,
        )["result"]
        return [(series["metric"], [float(v) for _, v in series["values"]]) for series in result]

    def read(self, dashboard, title, legend=None):
        """The answer to a panel's first query, or to the one with this legend."""
        [panel] = [panel for panel in panels(dashboard) if panel["title"] == title]
        target = next(t for t in panel["targets"] if legend in (None, t["legendFormat"]))
        return self.ask(panel, target)

    def unanswered(self, dashboards):
        """The variables and queries that return nothing."""
        empty = []
        for board in dashboards.values():
            for variable in board["templating"]["list"]:
                if variable["type"] == "query" and not self.options(variable):
                    empty.append(f"{board['uid']}: variable {variable['name']}")
            for panel in panels(board):
                empty += [
                    f"{board['uid']}: {panel['title']}: {target['refId']}"
                    for target in panel["targets"]
                    if not self.ask(panel, target)
                ]
        return empty
