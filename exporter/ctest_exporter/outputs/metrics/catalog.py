"""Every metric, declared once. The exporter, dashboards, rules and reference draw on this."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"

    def __str__(self) -> str:
        return self.name


_TEST = ("project", "test")
_TEST_ON_GPU = ("project", "test", "gpu")
_GPU = ("gpu",)
_POOL = ("pool",)


# Per test. Series exist while a test runs and for a while after.
TEST_RUNNING = Metric("ctest_test_running", _TEST, "Runs of the test in progress.")
TEST_GPU_MEMORY_BYTES = Metric(
    "ctest_test_gpu_memory_bytes",
    _TEST_ON_GPU,
    "GPU memory held now, over all the test's processes.",
)
TEST_GPU_MEMORY_PEAK_BYTES = Metric(
    "ctest_test_gpu_memory_peak_bytes",
    _TEST_ON_GPU,
    "Highest GPU memory in the test's current or just-ended run.",
)
TEST_GPU_MEMORY_NEED_BYTES = Metric(
    "ctest_test_gpu_memory_need_bytes",
    _TEST,
    "GPU memory that recent passing runs needed, on the card where they used most.",
)
TEST_GPU_BUSY_SECONDS_TOTAL = Metric(
    "ctest_test_gpu_busy_seconds_total",
    _TEST_ON_GPU,
    "Time the test kept the card's cores busy. An estimate on a shared card.",
)
TEST_GPU_SHARED_SECONDS_TOTAL = Metric(
    "ctest_test_gpu_shared_seconds_total",
    _TEST_ON_GPU,
    "Time the test spent on the card together with another test.",
)
TEST_GPU_OVERSUBSCRIBED_SECONDS_TOTAL = Metric(
    "ctest_test_gpu_oversubscribed_seconds_total",
    _TEST_ON_GPU,
    "Time the test spent on the card while demand exceeded capacity.",
)
TEST_MEMORY_BYTES = Metric(
    "ctest_test_memory_bytes", _TEST, "RAM held now, over all the test's processes."
)
TEST_MEMORY_PEAK_BYTES = Metric(
    "ctest_test_memory_peak_bytes", _TEST, "Highest RAM in the test's current or just-ended run."
)
TEST_MEMORY_NEED_BYTES = Metric(
    "ctest_test_memory_need_bytes", _TEST, "RAM that recent passing runs needed."
)
TEST_CPU_SECONDS_TOTAL = Metric(
    "ctest_test_cpu_seconds_total", _TEST, "CPU time, short-lived children included."
)
TEST_CPU_WAIT_SECONDS_TOTAL = Metric(
    "ctest_test_cpu_wait_seconds_total",
    _TEST,
    "Time the test's threads were ready to run but waited for a CPU.",
)
TEST_DISK_READ_BYTES_TOTAL = Metric(
    "ctest_test_disk_read_bytes_total", _TEST, "Bytes read from storage."
)
TEST_DISK_WRITTEN_BYTES_TOTAL = Metric(
    "ctest_test_disk_written_bytes_total", _TEST, "Bytes written to storage."
)
TEST_PROCESSES = Metric("ctest_test_processes", _TEST, "Processes of the test alive now.")
TEST_RUNS_TOTAL = Metric(
    "ctest_test_runs_total",
    (*_TEST, "outcome"),
    "Runs that ended, by ctest's verdict. Born at 1, which increase() misses.",
)
TEST_FAILURE_CAUSES_TOTAL = Metric(
    "ctest_test_failure_causes_total",
    (*_TEST, "cause"),
    "Failed runs by their likeliest cause; none if no contention was seen. Born at 1.",
)
TEST_DURATION_SECONDS = Metric(
    "ctest_test_duration_seconds", _TEST, "Length of the test's latest finished run."
)
TEST_SERIES_START_TIMESTAMP_SECONDS = Metric(
    "ctest_test_series_start_timestamp_seconds",
    _TEST,
    "When the test's counters last started from zero.",
)
TEST_LEAKED_PROCESSES = Metric(
    "ctest_test_leaked_processes", _TEST, "Processes that outlived the test and still run."
)
TEST_LEAKED_MEMORY_BYTES = Metric(
    "ctest_test_leaked_memory_bytes", _TEST, "RAM held by processes that outlived the test."
)
TEST_LEAKED_GPU_MEMORY_BYTES = Metric(
    "ctest_test_leaked_gpu_memory_bytes",
    _TEST_ON_GPU,
    "GPU memory held by processes that outlived the test.",
)

# Per card.
GPU_INFO = Metric(
    "ctest_gpu_info", ("gpu", "uuid", "model", "driver_version"), "The card's identity; always 1."
)
GPU_UP = Metric("ctest_gpu_up", _GPU, "1 while the card answers.")
GPU_MEMORY_CAPACITY_BYTES = Metric(
    "ctest_gpu_memory_capacity_bytes", _GPU, "Total memory less what the driver reserves."
)
GPU_MEMORY_USED_BYTES = Metric("ctest_gpu_memory_used_bytes", _GPU, "Memory in use.")
GPU_MEMORY_UNATTRIBUTED_BYTES = Metric(
    "ctest_gpu_memory_unattributed_bytes", _GPU, "Memory in use by no named, running test."
)
GPU_MEMORY_PEAK_BYTES = Metric(
    "ctest_gpu_memory_peak_bytes", _GPU, "Highest memory use in the peak window."
)
GPU_MEMORY_DEMAND_BYTES = Metric(
    "ctest_gpu_memory_demand_bytes",
    _GPU,
    "Highest demand in the peak window: for each test the larger of its use and its need, "
    "plus what no test holds.",
)
GPU_OVERSUBSCRIBED_TEST_DEMAND_BYTES = Metric(
    "ctest_gpu_oversubscribed_test_demand_bytes",
    _TEST_ON_GPU,
    "Each test's part of the highest demand in the peak window, while that exceeds capacity.",
)
GPU_OVERSUBSCRIBED_SECONDS_TOTAL = Metric(
    "ctest_gpu_oversubscribed_seconds_total", _GPU, "Time that demand exceeded capacity."
)
GPU_TESTS = Metric("ctest_gpu_tests", _GPU, "Tests on the card now.")
GPU_UTILIZATION_RATIO = Metric(
    "ctest_gpu_utilization_ratio", _GPU, "Share of time that a kernel ran."
)
GPU_MEMORY_UTILIZATION_RATIO = Metric(
    "ctest_gpu_memory_utilization_ratio",
    _GPU,
    "Share of time that memory was read or written. Not fullness.",
)
GPU_TEMPERATURE_CELSIUS = Metric("ctest_gpu_temperature_celsius", _GPU, "Core temperature.")
GPU_POWER_WATTS = Metric("ctest_gpu_power_watts", _GPU, "Power draw.")
GPU_POWER_LIMIT_WATTS = Metric("ctest_gpu_power_limit_watts", _GPU, "Enforced power limit.")
GPU_CLOCK_HERTZ = Metric(
    "ctest_gpu_clock_hertz", ("gpu", "clock"), "Speed of the graphics, sm and memory clocks."
)
GPU_THROTTLED = Metric(
    "ctest_gpu_throttled", ("gpu", "reason"), "1 while clocks are held down for this reason."
)
GPU_ECC_ERRORS_TOTAL = Metric(
    "ctest_gpu_ecc_errors_total",
    ("gpu", "kind"),
    "ECC errors since the driver loaded, corrected or uncorrected.",
)
GPU_REMAPPED_ROWS = Metric(
    "ctest_gpu_remapped_rows",
    ("gpu", "kind"),
    "Memory rows remapped after correctable or uncorrectable errors.",
)
GPU_REMAP_PENDING = Metric("ctest_gpu_remap_pending", _GPU, "1 if a row remap waits for a reset.")
GPU_REMAP_FAILED = Metric("ctest_gpu_remap_failed", _GPU, "1 if a row remap has failed.")
GPU_XID_ERRORS_TOTAL = Metric(
    "ctest_gpu_xid_errors_total",
    ("gpu", "class"),
    "Xid events by class: application, hardware or other. Starts at 0.",
)
GPU_XID_LAST_TIMESTAMP_SECONDS = Metric(
    "ctest_gpu_xid_last_timestamp_seconds",
    ("gpu", "class", "xid"),
    "When this Xid code was last seen.",
)
GPU_PEER_ACCESS = Metric(
    "ctest_gpu_peer_access", ("gpu", "peer"), "1 if the card can read the peer's memory directly."
)

# Per host. A pool is `host`, or `container-N` for a memory limit that a ctest runs under.
HOST_MEMORY_CAPACITY_BYTES = Metric(
    "ctest_host_memory_capacity_bytes", _POOL, "The host's RAM, or the container's limit."
)
HOST_MEMORY_AVAILABLE_BYTES = Metric(
    "ctest_host_memory_available_bytes", _POOL, "RAM that can still be taken without swapping."
)
HOST_MEMORY_DEMAND_BYTES = Metric(
    "ctest_host_memory_demand_bytes",
    _POOL,
    "Highest RAM demand in the peak window, defined as for a card.",
)
HOST_OVERSUBSCRIBED_TEST_DEMAND_BYTES = Metric(
    "ctest_host_oversubscribed_test_demand_bytes",
    (*_TEST, "pool"),
    "Each test's part of the highest RAM demand in the peak window, while that exceeds capacity.",
)
HOST_OVERSUBSCRIBED_SECONDS_TOTAL = Metric(
    "ctest_host_oversubscribed_seconds_total", _POOL, "Time that RAM demand exceeded capacity."
)
HOST_CPUS = Metric("ctest_host_cpus", (), "Logical CPUs.")
HOST_PRESSURE_SECONDS_TOTAL = Metric(
    "ctest_host_pressure_seconds_total",
    ("resource",),
    "Time that some task stalled for cpu, memory or io.",
)
RUNS_TOTAL = Metric(
    "ctest_runs_total",
    ("outcome",),
    "Runs of all tests that ended, by ctest's verdict. Starts at 0.",
)
FAILURE_CAUSES_TOTAL = Metric(
    "ctest_failure_causes_total",
    ("cause",),
    "Failed runs of all tests by their likeliest cause; none if no contention was seen. "
    "Starts at 0.",
)
RUNNERS = Metric("ctest_runners", (), "ctest processes that are running tests now.")
UNATTRIBUTED_TESTS = Metric(
    "ctest_unattributed_tests", (), "Running tests that cannot be named until ctest logs them."
)

# The agent itself.
EXPORTER_INFO = Metric(
    "ctest_exporter_info",
    ("version", "mode"),
    "The agent's version, and whether it follows processes by events or polling; always 1.",
)
EXPORTER_SOURCE_UP = Metric(
    "ctest_exporter_source_up",
    ("source",),
    "1 while this source of data works. `doctor` explains a 0.",
)
EXPORTER_GPUS_RELEASED = Metric(
    "ctest_exporter_gpus_released", (), "1 while an administrator has the agent keep off the cards."
)
EXPORTER_LAST_SAMPLE_TIMESTAMP_SECONDS = Metric(
    "ctest_exporter_last_sample_timestamp_seconds", (), "When the sampling loop last ran."
)
EXPORTER_NAMED_RUNS_TOTAL = Metric(
    "ctest_exporter_named_runs_total",
    ("how",),
    "Runs by how they got their name: live while running, late from ctest's log, or "
    "corrected by the log.",
)
EXPORTER_EVENT_OVERFLOWS_TOTAL = Metric(
    "ctest_exporter_event_overflows_total",
    (),
    "Times that the kernel dropped process events and the agent rescanned.",
)
EXPORTER_TESTS_EXPORTED = Metric("ctest_exporter_tests_exported", (), "Tests that have series now.")
EXPORTER_TESTS_DROPPED_TOTAL = Metric(
    "ctest_exporter_tests_dropped_total",
    (),
    "Tests whose series went before their time because of the cap.",
)
EXPORTER_UNRECORDED_RUNS_TOTAL = Metric(
    "ctest_exporter_unrecorded_runs_total", (), "Runs that history could not store."
)

ALL = tuple(value for value in list(globals().values()) if isinstance(value, Metric))
