"""Small Python programs to use as tests."""

import sys

_PRELUDE = """
import os, socket, sys, time
def wait(path):
    while not os.path.exists(path): time.sleep(0.01)
def touch(path): open(path, "w").close()
def take(mib): return b"x" * (mib << 20)
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
"""


def python(code):
    """The command that runs `code`, which may call wait, touch, take and burn."""
    return [sys.executable, "-S", "-c", _PRELUDE + code]
