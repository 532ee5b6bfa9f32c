"""Recognises the usual out-of-memory and address-in-use messages in a test's output."""

import re

from ctest_exporter.model.log import Symptom

_PHRASES: dict[Symptom, tuple[bytes, ...]] = {
    "gpu_out_of_memory": (
        b"cuda out of memory",
        b"cudaerrormemoryallocation",
        b"cuda_error_out_of_memory",
        b"cublas_status_alloc_failed",
        b"cudnn_status_alloc_failed",
        b"cufft_alloc_failed",
        b"cusolver_status_alloc_failed",
        b"cusparse_status_alloc_failed",
        b"out of memory error on gpu",  # Paddle
        b"failed to cuda calloc",  # NCCL
        b"cuda.memory.outofmemoryerror",  # CuPy
        b"resource_exhausted: out of memory",  # XLA
        b"oom when allocating tensor",  # TensorFlow
        b"vk_error_out_of_device_memory",
    ),
    "host_out_of_memory": (
        b"std::bad_alloc",
        b"\nmemoryerror",
        b"arraymemoryerror",  # NumPy
        b"cannot allocate memory",
        b"can't allocate memory",  # PyTorch's CPU allocator
        b"fail to alloc memory",  # Paddle's
    ),
    "address_in_use": (b"address already in use", b"address in use", b"eaddrinuse"),
}
# cudaGetErrorString() gives just these words, and so do many programs that lack RAM.
_OUT_OF_MEMORY = b"out of memory"
_GPU_WORDS = re.compile(rb"cuda|gpu|nccl|device")
_PORT = re.compile(rb"(?:port\W{0,3}|(?:[\d\]*]|localhost):|', )(\d{2,5})\b")
_NEARBY = 200


def find_symptoms(output: bytes) -> tuple[frozenset[Symptom], frozenset[int]]:
    """The kinds of message, and any port numbers printed beside an address-in-use one."""
    text = b"\n" + output.lower()
    found: set[Symptom] = set()
    ports: set[int] = set()
    for symptom, phrases in _PHRASES.items():
        for phrase in phrases:
            if (context := _around(text, phrase)) is not None:
                found.add(symptom)
                if symptom == "address_in_use":
                    ports.update(map(int, _PORT.findall(context)))
    if (context := _around(text, _OUT_OF_MEMORY)) is not None:
        found.add("gpu_out_of_memory")
        if not _GPU_WORDS.search(context):
            found.add("host_out_of_memory")
    return frozenset(found), frozenset(ports)


def _around(text: bytes, phrase: bytes) -> bytes | None:
    position = text.rfind(phrase)
    return None if position < 0 else text[max(0, position - _NEARBY) : position + _NEARBY]
