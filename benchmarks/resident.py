"""Resident memory, as Linux counts it."""

import ctypes
import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch


def resident_mib(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def free_kept_pages() -> None:
    ctypes.CDLL(None).malloc_trim(0)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """It has the usual allocator: one that keeps its pages would swell a model's own peak."""
    free_kept_pages()
    usual = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, usual, clear=True), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(function, *arguments).result()


def peak_mib(call: Callable[[], object]) -> float:
    # The call could use freed pages unseen.
    free_kept_pages()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mib("VmRSS")
    call()
    return resident_mib("VmHWM") - before
