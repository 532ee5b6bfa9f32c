import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def public_dir():
    """Unlike tmp_path, other users can reach it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)
