"""The child process of `request.draw`: reads a PageRequest, writes a status line and the page."""

import gc
import pickle
import sys

from ctest_exporter.outputs.pages.request import PageRequest
from ctest_exporter.outputs.pages.served import home_page, run_page


def main() -> None:
    gc.disable()  # it would only slow a process that is about to end
    request: PageRequest = pickle.load(sys.stdin.buffer)
    if request.run_id is None:
        status, html = home_page(request.live, request.state_dir, request.chosen_range)
    else:
        status, html = run_page(request.live, request.state_dir, request.run_id)
    sys.stdout.buffer.write(f"{status.value}\n{html}".encode())


if __name__ == "__main__":
    main()
