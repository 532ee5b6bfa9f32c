"""Per-test GPU, RAM and CPU metrics for ctest. docs/architecture.md maps the folders."""

__version__ = "0.1.0"
