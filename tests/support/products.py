"""Transposed operands, and the error bound of a matrix product."""

from tests.support import SINGLE, assert_rounded, random, wide


def op(matrices, trans):
    return {"N": matrices, "T": matrices.swapaxes(-1, -2), "C": matrices.swapaxes(-1, -2).conj()}[
        trans
    ]


def stored(rng, batch, rows, cols, trans, dtype):
    return random(rng, (*batch, rows, cols) if trans == "N" else (*batch, cols, rows), dtype)


def assert_product(result, a, b, alpha=1, beta=0, c=0, trans_a="N", trans_b="N"):
    a, b = op(wide(a), trans_a), op(wide(b), trans_b)
    exact, size = alpha * (a @ b) + beta * wide(c), abs(alpha) * (abs(a) @ abs(b))
    assert_rounded(result, exact, (2 * a.shape[-1] + 6) * SINGLE * (size + abs(beta * wide(c))))
