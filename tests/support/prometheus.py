"""A real Prometheus, Alertmanager and webhook receiver, all on loopback."""

import http.server
import json
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request

import yaml

from tests.support.tools import free_port, require, wait_for

LOOPBACK = "127.0.0.1"


class Server:
    """A program that serves HTTP. Use it as a context manager."""

    ready_path = "/-/ready"

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{self.address}"
        self.command = []

    def _write_config(self, config):
        path = self.directory / "config.yml"
        path.write_text(yaml.safe_dump(config))
        return path

    def start(self):
        log = self.directory / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output)

        def ready():
            assert self.process.poll() is None, log.read_text()
            try:
                self.request(self.ready_path)
            except OSError:
                return False
            return True

        try:
            wait_for(ready, f"{self.command[0]} to start", timeout=60)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def request(self, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body, headers or {})
        try:
            with urllib.request.urlopen(request, timeout=300) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            raise OSError(f"{path}: {error.code} {error.read().decode()}") from None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class MetricsServer(Server):
    """A server with Prometheus's HTTP API."""

    def api(self, endpoint, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(self.request(f"/api/v1/{endpoint}?{query}"))["data"]

    def query(self, expression, **parameters):
        """(labels, value) for each series."""
        result = self.api("query", query=expression, **parameters)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def by(self, label, expression, **parameters):
        return {labels[label]: value for labels, value in self.query(expression, **parameters)}


class Prometheus(MetricsServer):
    """Scrapes `targets` (host:port), and takes remote write."""

    def __init__(
        self, directory, targets=(), *, job="agents", rules=(), alertmanager=None, interval="1s"
    ):
        super().__init__(directory)
        receivers = [{"targets": [alertmanager.address]}] if alertmanager else []
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": list(targets)}]}],
            "rule_files": [str(path) for path in rules],
            "alerting": {"alertmanagers": [{"static_configs": receivers}]},
        }
        self._targets = len(targets)
        self.command = [
            require("prometheus"),
            f"--config.file={self._write_config(config)}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={self.address}",
            "--web.enable-remote-write-receiver",
        ]

    def wait_until_scraping(self):
        wait_for(lambda: len(self.query("up == 1")) == self._targets, "the first scrapes")


class VictoriaMetrics(MetricsServer):
    ready_path = "/health"

    def __init__(self, directory):
        super().__init__(directory)
        self.command = [
            require("victoria-metrics"),
            f"-storageDataPath={directory / 'data'}",
            f"-httpListenAddr={self.address}",
            "-search.disableCache",
        ]


class Alertmanager(Server):
    """Passes every change of every alert to the webhook within a second."""

    def __init__(self, directory, webhook):
        super().__init__(directory)
        config = {
            "route": {
                "receiver": "webhook",
                "group_by": ["..."],
                "group_wait": "0s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "webhook", "webhook_configs": [{"url": webhook.url}]}],
        }
        self.command = [
            require("prometheus-alertmanager"),
            f"--config.file={self._write_config(config)}",
            f"--storage.path={directory / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]


class Webhook(http.server.ThreadingHTTPServer):
    """Keeps the alerts that it is sent. Use it as a context manager."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Receiver)
        self.url = f"http://{LOOPBACK}:{self.server_port}/"
        self.received = []

    def alerts(self, name, status):
        return [
            alert
            for alert in self.received
            if (alert["labels"]["alertname"], alert["status"]) == (name, status)
        ]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.extend(json.loads(body)["alerts"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
