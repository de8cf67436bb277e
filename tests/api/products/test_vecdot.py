import numpy as np
import pytest

from sipblas import vecdot


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(1)}, r"equally long along axis, got shapes \(2, 3\) and \(1,\)"),
        ({"y": 1}, r"y must have shape \(\.\.\., k\), got \(\)"),
        ({"axis": 2}, "axis must be one of the 2 axes of x, got 2"),
        ({"axis": 0.5}, "axis must be an integer, got 0.5"),
        ({"axis": None}, "axis must be an integer, got None"),
    ],
)
def test_refused_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        vecdot(**{"x": np.ones((2, 3)), "y": np.ones((2, 3))} | change)


def test_it_matches_pytorch(torch):
    x, y = torch.randn(2, 7, 40, 3, dtype=torch.complex64, generator=torch.Generator())
    torch.testing.assert_close(vecdot(x, y.conj(), axis=1), torch.linalg.vecdot(x, y.conj(), dim=1))
