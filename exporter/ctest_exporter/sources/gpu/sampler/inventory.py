"""Finds the cards and their MIG slices."""

from dataclasses import dataclass, field
from itertools import permutations

import pynvml

from ctest_exporter.model.gpu import Card, CardsListed
from ctest_exporter.sources.gpu.sampler.calls import Handle, optional

PEER_READ = 0  # pynvml's own constant is a tuple by mistake


@dataclass(frozen=True)
class Device:
    card: Card
    handle: Handle = field(default=None, compare=False)  # None if the card would not open
    error: str = ""  # and then why
    sliced: bool = False  # in MIG mode, so that its memory and processes are its slices'
    instance: int | None = None  # the GPU instance that a slice is

    @property
    def is_physical(self) -> bool:
        return self.card.gpu == str(self.card.index)


def find_devices(known: tuple[Device, ...] = ()) -> tuple[Device, ...]:
    devices: list[Device] = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            devices += _open(index)
        except pynvml.NVMLError as error:
            # The count includes cards that belong to another container.
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:
                before = [device for device in known if device.card.index == index]
                devices += before or [Device(Card(str(index), index, "", ""), error=str(error))]
    return tuple(devices)


def describe(devices: tuple[Device, ...]) -> CardsListed:
    whole = [d for d in devices if d.is_physical and not d.sliced and not d.error]
    peer_access = []
    for one, other in permutations(whole, 2):
        status = optional("nvmlDeviceGetP2PStatus", one.handle, other.handle, PEER_READ)
        if status not in (None, pynvml.NVML_P2P_STATUS_UNKNOWN):
            peer_access.append((one.card.gpu, other.card.gpu, status == pynvml.NVML_P2P_STATUS_OK))
    version = optional("nvmlSystemGetDriverVersion") or ""
    return CardsListed(version, tuple(device.card for device in devices), tuple(peer_access))


def _open(index: int) -> list[Device]:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    mode = optional("nvmlDeviceGetMigMode", handle)
    sliced = mode is not None and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    devices = [Device(_identify(str(index), index, handle), handle, sliced=sliced)]
    for number in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle) if sliced else 0):
        if part := optional("nvmlDeviceGetMigDeviceHandleByIndex", handle, number):
            card = _identify(f"{index}:{number}", index, part)
            devices.append(
                Device(card, part, instance=optional("nvmlDeviceGetGpuInstanceId", part))
            )
    return devices


def _identify(label: str, index: int, handle: Handle) -> Card:
    try:
        model = optional("nvmlDeviceGetName", handle) or ""
    except UnicodeDecodeError:  # some drivers under WSL return garbage
        model = ""
    return Card(label, index, pynvml.nvmlDeviceGetUUID(handle), model)
