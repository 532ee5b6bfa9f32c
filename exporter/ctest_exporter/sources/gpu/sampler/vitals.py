"""A physical card's load, heat, power, clocks and memory health."""

import pynvml
from msgspec.structs import replace

from ctest_exporter.model.gpu import CardVitals
from ctest_exporter.sources.gpu.sampler.calls import Handle, optional

CLOCKS = {
    "graphics": pynvml.NVML_CLOCK_GRAPHICS,
    "sm": pynvml.NVML_CLOCK_SM,
    "memory": pynvml.NVML_CLOCK_MEM,
}
# Bit 0x1 says that the card is idle, which is not throttling.
THROTTLE_BITS = {
    "application_clocks": 0x2,
    "power_cap": 0x4,
    "hardware_slowdown": 0x8,
    "sync_boost": 0x10,
    "software_thermal": 0x20,
    "hardware_thermal": 0x40,
    "power_brake": 0x80,
    "display_clock": 0x100,
}
ECC_KINDS = {
    "corrected": pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "uncorrected": pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}


def with_load(vitals: CardVitals, handle: Handle) -> CardVitals:
    """Refreshes the figures that follow the work on the card."""
    rates = optional("nvmlDeviceGetUtilizationRates", handle)
    temperature = optional("nvmlDeviceGetTemperatureV", handle, pynvml.NVML_TEMPERATURE_GPU)
    if temperature is None:
        temperature = optional("nvmlDeviceGetTemperature", handle, pynvml.NVML_TEMPERATURE_GPU)
    reasons = optional("nvmlDeviceGetCurrentClocksEventReasons", handle)
    if reasons is None:
        reasons = optional("nvmlDeviceGetCurrentClocksThrottleReasons", handle)
    return replace(
        vitals,
        utilization_ratio=_ratio(rates.gpu) if rates else None,
        memory_utilization_ratio=_ratio(rates.memory) if rates else None,
        temperature_celsius=temperature,
        power_watts=_watts(optional("nvmlDeviceGetPowerUsage", handle)),
        clock_hertz={
            name: megahertz * 10**6
            for name, clock in CLOCKS.items()
            if (megahertz := optional("nvmlDeviceGetClockInfo", handle, clock)) is not None
        },
        throttled={
            name: bool(reasons & bit) for name, bit in THROTTLE_BITS.items() if reasons is not None
        },
    )


def with_condition(vitals: CardVitals, handle: Handle) -> CardVitals:
    """Refreshes the figures that rarely change."""
    errors = {
        name: optional("nvmlDeviceGetTotalEccErrors", handle, kind, pynvml.NVML_VOLATILE_ECC)
        for name, kind in ECC_KINDS.items()
    }
    rows = optional("nvmlDeviceGetRemappedRows", handle)
    return replace(
        vitals,
        power_limit_watts=_watts(optional("nvmlDeviceGetEnforcedPowerLimit", handle)),
        ecc_errors={name: count for name, count in errors.items() if count is not None},
        remapped_rows={"correctable": rows[0], "uncorrectable": rows[1]} if rows else {},
        remap_pending=bool(rows[2]) if rows else None,
        remap_failed=bool(rows[3]) if rows else None,
    )


def _ratio(percent: int) -> float | None:
    return percent / 100 if percent <= 100 else None


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000
