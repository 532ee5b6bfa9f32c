"""The routes."""

import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qsl

from ctest_exporter.model.live import Live
from ctest_exporter.outputs.pages.request import PageRequest, draw
from ctest_exporter.outputs.web.response import Response, plain
from ctest_exporter.outputs.web.turnstile import Turnstile

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
RUN_PATH = re.compile(r"/runs/([^/]+)")
PROXY_STYLE_ORIGIN = re.compile(r"^https?://[^/]*")


class Site:
    """The three functions are called on the server's threads, `metrics` on one at a time."""

    def __init__(
        self,
        metrics: Callable[[], bytes],
        live: Callable[[], Live],
        problem: Callable[[], str | None],
        state_dir: Path,
    ) -> None:
        self._metrics = metrics
        self._live = live
        self._problem = problem
        self._state_dir = state_dir.absolute()
        self._scraping = threading.Lock()
        self._rendering = Turnstile()

    def respond(self, method: str, target: str) -> Response:
        if method not in ("GET", "HEAD"):
            return plain(HTTPStatus.METHOD_NOT_ALLOWED, headers={"Allow": "GET, HEAD"})
        path, _, query = PROXY_STYLE_ORIGIN.sub("", target).partition("?")
        if path == "/metrics":
            with self._scraping:
                return Response(HTTPStatus.OK, self._metrics(), METRICS_TYPE)
        if path == "/healthz":
            problem = self._problem()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK
            return plain(status, problem or "ok")
        run_path = RUN_PATH.fullmatch(path)
        if path == "/" or run_path:
            with self._rendering.turn():
                return self._page(run_path[1] if run_path else None, dict(parse_qsl(query)))
        return plain(HTTPStatus.NOT_FOUND, "Not found: try /, /metrics or /healthz")

    def _page(self, run_id: str | None, query: dict[str, str]) -> Response:
        request = PageRequest(self._live(), self._state_dir, run_id, query.get("range"))
        return Response(*draw(request), "text/html; charset=utf-8")
