"""Compiles the simulator's C files on first use."""

import hashlib
import os
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
CACHE = SOURCES / "__pycache__"


def compiled(source, *flags):
    content = (SOURCES / source).read_bytes() + (SOURCES / "state.h").read_bytes()
    digest = hashlib.sha256(content + repr(flags).encode()).hexdigest()[:16]
    target = CACHE / f"{Path(source).stem}-{digest}"
    if not target.exists():
        CACHE.mkdir(exist_ok=True)
        # Parallel builders each write their own file, and the rename is atomic.
        scratch = target.with_suffix(f".{os.getpid()}")
        subprocess.run(["cc", "-O1", "-o", scratch, SOURCES / source, *flags], check=True)
        scratch.replace(target)
    return target
