"""`serve`: the always-on agent."""

import contextlib
import logging
import resource
import signal
import threading
from pathlib import Path
from typing import get_args

import click

from ctest_exporter import __version__
from ctest_exporter.commands.options import DURATION, SIZE, setting
from ctest_exporter.commands.state import state_dir_option
from ctest_exporter.outputs.web.server import WebServer
from ctest_exporter.outputs.web.site import Site
from ctest_exporter.pipeline import Pipeline, Settings
from ctest_exporter.sources.hub import SourceSettings
from ctest_exporter.sources.processes.choose import WantedMode

log = logging.getLogger(__name__)


@click.command()
@setting(
    "--web.listen-address",
    "address",
    default="127.0.0.1:21873",
    metavar="HOST:PORT",
    help="Where to serve metrics and the page.",
)
@setting(
    "--web.config.file",
    "web_config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="TLS and basic auth, in the Prometheus exporter toolkit's format.",
)
@state_dir_option(writes=True)
@setting(
    "--process.mode",
    "mode",
    type=click.Choice(get_args(WantedMode)),
    default="auto",
    help="How to follow processes. auto takes kernel events where permitted.",
)
@setting(
    "--gpu.interval",
    "gpu_interval",
    type=DURATION,
    default="10ms",
    help="How often to read GPU memory while tests run.",
)
@setting(
    "--files.watch",
    "watch_files",
    type=bool,
    default=True,
    help="Watch which files tests share.",
)
@setting(
    "--metrics.peak-window",
    "peak_window",
    type=DURATION,
    default="120s",
    help="The span of a card's peak and demand. Keep it above the scrape interval.",
)
@setting(
    "--metrics.retention",
    "retention",
    type=DURATION,
    default="120s",
    help="How long a finished test's series stay. Keep it above the scrape interval.",
)
@setting(
    "--metrics.max-tests",
    "max_tests",
    type=click.IntRange(min=1),
    default=1000,
    help="The most tests that have series at once. Running tests always have them.",
)
@setting("--history.max-age", "max_age", type=DURATION, default="90d", help="Drop older runs.")
@setting(
    "--history.max-size",
    "max_bytes",
    type=SIZE,
    default="1GiB",
    help="Drop the oldest runs beyond this size.",
)
def command(
    address: str,
    web_config: Path | None,
    state_dir: Path,
    mode: WantedMode,
    gpu_interval: float,
    watch_files: bool,
    peak_window: float,
    retention: float,
    max_tests: int,
    max_age: float,
    max_bytes: float,
) -> None:
    """Watch every ctest on this host, and serve metrics and a page."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    _allow_more_descriptors()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    # Bound first, so that a busy port is the only thing said.
    site = Site(
        lambda: pipeline.metrics(), lambda: pipeline.live(), lambda: pipeline.problem(), state_dir
    )
    with contextlib.closing(WebServer(address, web_config, site)) as server:
        sources = SourceSettings(state_dir, mode, gpu_interval, watch_files)
        pipeline: Pipeline = Pipeline(
            Settings(sources, peak_window, retention, max_tests, max_age, max_bytes)
        )
        with contextlib.closing(pipeline):
            signal.set_wakeup_fd(pipeline.wakeup_fd)
            pipeline.warm_up(patience=2.0, give_up=stop.is_set)
            server.start()
            following = pipeline.sources.processes.feed.mode
            log.info(
                "ctest-exporter %s, mode %s, listening on %s", __version__, following, server.url
            )
            pipeline.run_until(stop.is_set)


def _allow_more_descriptors() -> None:
    """Polling holds one for each process of each test."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
