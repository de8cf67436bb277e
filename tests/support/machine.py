"""What the tests of threads need from the build and the system."""

import pytest

import sipblas

needs_openmp = pytest.mark.skipif(not sipblas.show_config("dicts")["openmp"], reason="serial build")


def mock_cgroups(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
