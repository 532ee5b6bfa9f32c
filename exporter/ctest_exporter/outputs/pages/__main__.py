"""The child process of `request.draw`: reads a PageRequest, writes a status line and the page."""

import gc
import os
import sys
from pathlib import Path

import msgspec

from ctest_exporter.outputs.pages.request import PageRequest
from ctest_exporter.outputs.pages.served import home_page, run_page


def main() -> None:
    gc.disable()  # it would only slow a process that is about to end
    request = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=PageRequest, strict=False)
    state_dir = Path(os.fsdecode(request.state_dir))
    if request.run_id is None:
        status, html = home_page(request.live, state_dir, request.chosen_range)
    else:
        status, html = run_page(request.live, state_dir, request.run_id)
    sys.stdout.buffer.write(f"{status.value}\n{html}".encode())


if __name__ == "__main__":
    main()
