"""The layout of state.h."""

from ctypes import Structure, c_char, c_int64

MAX_DEVICES, MAX_SLOTS, MAX_XIDS = 32, 512, 256
CLIENT_LOCK = MAX_SLOTS + 1
KINDS = {"compute": 1, "graphics": 2, "compute+graphics": 3, "mps": 4}


def integers(names):
    return [(name, c_int64) for name in names.split()]


class Device(Structure):
    _fields_ = (
        ("uuid", c_char * 64),
        *integers("parent capacity reserved unowned error mig no_framebuffer junk_utilization"),
        *integers("throttle_reasons ecc_corrected ecc_uncorrected remapped_rows"),
    )


class Slot(Structure):
    _fields_ = integers("kinds device bytes managed_bytes busy_percent fixed_pid")


class Xid(Structure):
    _fields_ = integers("device code")


class State(Structure):
    _fields_ = (
        *integers("cards device_count context_bytes init_error hung no_peer_access"),
        *integers("no_process_memory inits memory_calls list_calls xid_count"),
        ("cuda_order", c_int64 * MAX_DEVICES),
        ("devices", Device * MAX_DEVICES),
        ("xids", Xid * MAX_XIDS),
        ("slots", Slot * MAX_SLOTS),
    )
