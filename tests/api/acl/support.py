"""The double is loaded for good, and ends a process that misuses it: each test gets its own."""

import ctypes
import functools

import numpy as np
import pytest

import sipblas
from tests.support import random, run_python


def in_new_process(**environment):
    """Run the test's body beside the double, which looks for leaks when the process ends."""

    def decorate(test):
        @pytest.mark.usefixtures("with_double")
        @functools.wraps(test)
        def run(**parameters):
            run_python(
                f"""
                from {test.__module__} import {test.__name__} as test
                test.__wrapped__(**{parameters!r})
                """,
                PYTHONWARNINGS="error",
                **environment,
            )

        return run

    return decorate


@functools.cache
def runtime():
    return ctypes.CDLL("libacl_rt.so")


def fail(call, status, skip=0):
    """Make one call fail. "" is any call, "kernel" is queued work, and status -1 throws."""
    runtime().double_fail(call.encode(), ctypes.c_long(skip), status)


def calls(*names):
    return sum(runtime().double_calls(name.encode()) for name in names)


def live(kind):
    return runtime().double_live(kind.encode())


def integers(*shape, dtype=sipblas.complex64, seed=0):
    """Small whole numbers, whose products are exact."""
    return np.round(random(np.random.default_rng(seed), shape, complex) * 2).astype(dtype)
