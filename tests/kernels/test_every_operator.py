"""Checks that are the same for the kernels of several families."""

import numpy as np
import pytest

from sipblas import complex32
from tests.support import bits, needs_plain_malloc, random, run_python
from tests.support.calls import every_operator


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


@every_operator
def test_offsets_beyond_32_bits(operator, rng, tmp_path):
    sparse = np.memmap(tmp_path / "sparse", complex32, "w+", shape=(3, 2**30 + 8))
    x, out = (sparse[:, start : start + 4].reshape(3, 2, 2) for start in (0, 4))
    x[...] = random(rng, x.shape, complex32)
    assert bits(operator(x, x, out=out)) == bits(operator(x.copy(), x.copy()))


@every_operator
@pytest.mark.parametrize("shape", [(9001, 3, 3), (50, 7, 17, 17), (127, 127)])
def test_workers_do_not_change_a_bit(rng, operator, shape):
    x, y = random(rng, shape, np.complex64), random(rng, shape, np.complex64)
    serial = bits(operator(x, y, workers=1))
    for workers in (2, 3, 7, 97, 10**9, -1, None):
        assert bits(operator(x, y, workers=workers)) == serial
