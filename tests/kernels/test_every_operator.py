"""Checks that are the same for the kernels of several families."""

import itertools

import numpy as np
import pytest

from sipblas import gemm_batched
from tests.support import bits, needs_plain_malloc, random, run_python
from tests.support.calls import NAMES, every_product, result_bits, valid_calls, with_arrays
from tests.support.machine import on_several_threads


@needs_plain_malloc
def test_no_arithmetic_is_done_on_stale_scratch():
    """Results would not show it, but subnormal bytes there make Intel's cores three times slower.

    glibc fills new memory with 0x7f, a float that overflows.
    """
    done = run_python(
        """
        from sipblas._machine._threads import overflows
        from tests.support.calls import valid_calls

        for batch in (1, 3, 20):
            for name, (function, keywords) in valid_calls(batch).items():
                before = overflows()
                function(**keywords)
                if overflows() != before:
                    print(name)
        """,
        MALLOC_PERTURB_="128",
        OMP_NUM_THREADS="1",
    )
    assert done.stdout == ""


@pytest.fixture
def far_apart(tmp_path):
    """Copies arrays into one sparse file, in which the first axis of each spans 8 GiB."""
    span, unit = 2**33 + 2**25, 2**24
    sparse = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=span + unit)
    starts = itertools.count(step=2**16)

    def copy(value):
        if value.ndim < 2 or len(value) < 2:
            return value
        strides = span // (len(value) - 1) // unit * unit, *value.copy().strides[1:]
        array = np.ndarray(value.shape, value.dtype, sparse, next(starts), strides)
        array[...] = value
        return array

    return copy


@pytest.mark.parametrize("name", NAMES)
def test_offsets_beyond_32_bits(name, far_apart):
    function, keywords = valid_calls(3)[name]
    spread = with_arrays(far_apart, keywords)
    if "incx" in keywords:
        spread = with_arrays(lambda vector: far_apart(vector[:3, None])[:, 0], keywords)
        keywords = with_arrays(lambda vector: vector[:3], keywords)
    arrays = [value for value in spread.values() if isinstance(value, np.ndarray)]
    assert any(array.strides[0] * (len(array) - 1) > 2**32 for array in arrays)
    assert result_bits(function, spread) == result_bits(function, keywords)


@every_product
@pytest.mark.parametrize("shape", [(9001, 3, 3), (50, 7, 17, 17), (127, 127)])
def test_workers_do_not_change_a_bit(rng, operator, shape):
    x, y = random(rng, shape, np.complex64), random(rng, shape, np.complex64)
    if operator is not gemm_batched:
        x = np.broadcast_to(x, (2**17 // x.size, *shape))
    serial = bits(operator(x, y, workers=1))
    with on_several_threads():
        for workers in (2, 3, 7, 97, 10**9, -1, None):
            assert bits(operator(x, y, workers=workers)) == serial
