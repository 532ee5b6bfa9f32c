"""Simulated NVIDIA cards behind the real pynvml, and a workload that uses them like a CUDA test."""

from tests.support.gpu.simulator import CONTEXT_BYTES, RESERVED_BYTES, SimulatedGpus

__all__ = ["CONTEXT_BYTES", "RESERVED_BYTES", "SimulatedGpus"]
