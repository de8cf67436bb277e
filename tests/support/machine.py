"""What the tests of threads need from the build and the system."""

from contextlib import contextmanager

import pytest

import sipblas
from sipblas._machine import _threads

needs_openmp = pytest.mark.skipif(not sipblas.show_config("dicts")["openmp"], reason="serial build")


def mock_cgroups(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@contextmanager
def on_several_threads():
    """Small work runs on one thread, whatever `workers` says, and would be compared with itself."""
    before = _threads.shared_loops()
    yield
    assert _threads.shared_loops() > before or not _threads.HAS_OPENMP
