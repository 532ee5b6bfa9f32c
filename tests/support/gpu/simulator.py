import ctypes
import fcntl
import mmap
import os
import shutil
import uuid
from pathlib import Path

import pynvml

from tests.support.gpu.build import compiled
from tests.support.gpu.state import CLIENT_LOCK, KINDS, MAX_XIDS, Device, Slot, State, Xid

# Both as on an H100.
CONTEXT_BYTES = 518 * 2**20
RESERVED_BYTES = 480 * 2**20

DRIVERS = {"current": (), "old": ("-DOLD_DRIVER",), "early-535": ("-DWIDE_PROCESSES",)}
WORKLOAD_OPTIONS = {
    *("mib", "managed_mib", "seconds", "busy", "spike_mib", "spike_ms", "spike_at"),
    *("cards", "device", "after", "delay", "ready", "until", "exit_code", "signal"),
}


class SimulatedGpus:
    """Everything lies in `directory`, so another user or a container need only reach that.

    `driver` is a key of DRIVERS, or None for a host where install_driver() is yet to come.
    A `card` is an NVML index, or a number that split_into_slices() returned.
    """

    def __init__(
        self, directory, capacities=(80 * 2**30,), context_bytes=CONTEXT_BYTES, driver="current"
    ):
        self.directory = Path(directory).absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.context_bytes = context_bytes
        self.env = {"LD_LIBRARY_PATH": str(self.directory)}
        self._library = self.directory / "libnvidia-ml.so.1"
        self._state_file = self.directory / "state"
        self._state_file.write_bytes(bytes(ctypes.sizeof(State)))
        self._state_file.chmod(0o666)
        with self._state_file.open("r+b") as file:
            self.state = State.from_buffer(mmap.mmap(file.fileno(), 0))
        self.state.context_bytes = context_bytes
        self.state.cards = len(capacities)
        self.uuids = []
        for capacity in capacities:
            self._add_device("GPU", capacity, RESERVED_BYTES, parent=-1)
        self.set_cuda_order(range(len(capacities)))
        shutil.copy(compiled("workload.c"), self.directory / "workload")
        if driver:
            self.install_driver(driver)

    def workload(self, kind="compute", **options):
        """The command of a test. In order, it:

        - waits for the file `after`;
        - makes a context on `cards` visible cards from ordinal `device` on, and waits `delay` s;
        - takes `mib` on each, and `managed_mib` that its own figure leaves out;
        - creates the file `ready`, and from then on keeps the cards `busy` (0 to 1);
        - runs for `seconds`, adding `spike_mib` for `spike_ms` half way or at `spike_at` s;
        - waits for the file `until`;
        - raises `signal`, or exits with `exit_code`.

        When a card refuses memory it prints CUDA's message and exits with 1.
        """
        assert options.keys() <= WORKLOAD_OPTIONS, options.keys() - WORKLOAD_OPTIONS
        command = [str(self.directory / "workload"), "--kinds", str(KINDS[kind])]
        for name, value in options.items():
            if value is not None:
                text = str(int(value) if isinstance(value, int) else value)
                command += ["--" + name.replace("_", "-"), text]
        return command

    @property
    def in_use(self):
        """Whether any process has NVML initialised."""
        with self._state_file.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, CLIENT_LOCK)
            except OSError:
                return True
        return False

    # The driver

    def install_driver(self, driver="current"):
        library = compiled("nvml.c", "-shared", "-fPIC", "-ldl", *DRIVERS[driver])
        Path(shutil.copy(library, self.directory / "installing")).replace(self._library)

    def fail_init(self, error=pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
        self.state.init_error = error

    def restore_init(self):
        self.state.init_error = 0
        os.utime(self._library)  # loading a real driver also leaves a mark in the file system

    def hang(self):
        self.state.hung = True

    def unhang(self):
        self.state.hung = False

    def set_peer_access(self, allowed):
        self.state.no_peer_access = not allowed

    def hide_process_memory(self):
        """Every process's memory reads "not available", as under WSL."""
        self.state.no_process_memory = True

    def set_cuda_order(self, cards):
        """The NVML index of each CUDA ordinal."""
        for ordinal, card in enumerate(cards):
            self.state.cuda_order[ordinal] = card

    # One card

    def lose(self, card, error=pynvml.NVML_ERROR_GPU_IS_LOST):
        self.state.devices[card].error = error

    def restore(self, card):
        self.state.devices[card].error = 0

    def raise_xid(self, card, code):
        self.state.xids[self.state.xid_count % MAX_XIDS] = Xid(card, code)
        self.state.xid_count += 1

    def hold_unowned(self, card, size):
        """Sets how many bytes are in use by no process."""
        self.state.devices[card].unowned = size

    def list_process(self, card, pid, size, busy=0.0, kind="compute"):
        """Has the driver list a PID, whether or not it exists. Set the result's `kinds` to 0 to
        drop it."""
        slot = next(slot for slot in reversed(self.state.slots) if not slot.kinds)
        ctypes.pointer(slot)[0] = Slot(0, card, size, 0, round(busy * 100), pid)
        slot.kinds = KINDS[kind]
        return slot

    def report_junk_utilization(self, card):
        self.state.devices[card].junk_utilization = True

    def remove_framebuffer(self, card):
        self.state.devices[card].no_framebuffer = True

    def set_vitals(self, card, **values):
        """Takes throttle_reasons, ecc_corrected, ecc_uncorrected and remapped_rows."""
        for name, value in values.items():
            assert hasattr(Device, name), name
            setattr(self.state.devices[card], name, value)

    def split_into_slices(self, card, capacities):
        """Turns MIG on. Returns the slices' numbers, which also index `uuids`."""
        slices = [self._add_device("MIG", capacity, 0, parent=card) for capacity in capacities]
        self.state.devices[card].mig = True
        return slices

    def _add_device(self, prefix, capacity, reserved, parent):
        number = self.state.device_count
        self.uuids.append(f"{prefix}-{uuid.uuid4()}")
        self.state.devices[number] = Device(self.uuids[-1].encode(), parent, capacity, reserved)
        self.state.device_count += 1
        return number
