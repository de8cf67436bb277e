import numpy as np
import pytest

from sipblas import gemv_batched
from tests.support import bits, every_complex, random


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": 1}, r"x must have shape \(\.\.\., n\)"),
        ({"x": np.ones(3)}, "one element for each column"),
        ({"trans": "H"}, "trans must be"),
        ({"beta": 1}, "y must be given"),
        ({"y": np.ones(3)}, r"y has \(3,\)"),
    ],
)
def test_refused_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gemv_batched(**{"a": np.ones((2, 2)), "x": np.ones(2), **options})


@every_complex
@pytest.mark.parametrize("trans", "NTC")
def test_out_gets_the_bits_of_a_new_result(rng, dtype, trans):
    for *batch, m, n in [(1, 1), (9, 4), (19, 4, 4), (2, 3, 17, 33)]:
        a = random(rng, (*batch, *((m, n) if trans == "N" else (n, m))), dtype)
        x, out = random(rng, (*batch, n), dtype), np.full((*batch, m), np.nan, dtype)
        options = {"alpha": 0.5 + 1j, "trans": trans}
        assert gemv_batched(a, x, out=out, **options) is out
        assert bits(out) == bits(gemv_batched(a, x, **options))
