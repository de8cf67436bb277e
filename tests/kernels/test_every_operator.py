"""Checks that are the same for the kernels of several families."""

import itertools

import numpy as np
import pytest

from sipblas import gemm_batched
from tests.support import bits, needs_plain_malloc, random, run_python
from tests.support.calls import NAMES, every_product, valid_calls
from tests.support.machine import on_several_threads

BY_RESIDUE = ("contract", "calc_left_and_right_mul", "incoming")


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


def results(function, keywords):
    found = function(**keywords)
    return [bits(np.asarray(each)) for each in (found if isinstance(found, tuple) else [found])]


@pytest.fixture
def far_apart(tmp_path):
    """Copies arrays into one sparse file, in which a step along the first axis is over 4 GiB."""
    sparse = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(3, 2**32 + 4096))
    starts = itertools.count(step=2**16)

    def copy(value):
        if isinstance(value, tuple):
            return tuple(map(copy, value))
        if not isinstance(value, np.ndarray) or value.ndim < 2 or len(value) != 3:
            return value
        rows = sparse[:, next(starts) :][:, : value[0].nbytes]
        array = rows.view(value.dtype).reshape(value.shape)
        array[...] = value
        assert array.strides[0] > 2**32
        return array

    return copy


# The first axes of the others' operands are residues.
@pytest.mark.parametrize("name", [name for name in NAMES if name not in BY_RESIDUE])
def test_offsets_beyond_32_bits(name, far_apart):
    function, keywords = valid_calls(3)[name]
    spread = {key: far_apart(value) for key, value in valid_calls(3)[name][1].items()}
    if "incx" in keywords:
        spread["x"], keywords["x"] = (
            far_apart(keywords["x"][:3, None])[:, 0],
            keywords["x"][:3],
        )
    assert any(isinstance(value, np.memmap) for value in spread.values())
    assert results(function, spread) == results(function, keywords)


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
