"""An einsum of two operands as one batch of matrix products."""

import math
import re
from collections.abc import Callable
from typing import Any

_FORM = re.compile(r"([A-Za-z.]*),([A-Za-z.]*)(?:->([A-Za-z.]*))?")


def as_product(subscripts: str, a: Any, b: Any, matmul: Callable[[Any, Any], Any]) -> Any:
    """Raises ValueError unless each summed axis is in both operands, once, with one length."""
    if not (form := _FORM.fullmatch(subscripts.replace(" ", ""))):
        raise ValueError
    left, right = _labels(form[1], a.ndim), _labels(form[2], b.ndim)
    both = [*left, *right]
    unnamed = sorted({label for label in both if isinstance(label, int)})
    once = "".join(sorted(x for x in both if isinstance(x, str) and both.count(x) == 1))
    named = "..." + once if form[3] is None else form[3]
    kept = _labels(named, len(named.replace("...", "")) + len(unnamed))
    if not set(unnamed) <= set(kept) <= set(both) or set(left) - set(kept) != set(right) - set(
        kept
    ):
        raise ValueError
    lengths = dict(zip(left, a.shape, strict=True)), dict(zip(right, b.shape, strict=True))
    summed = [label for label in left if label not in kept]
    batch = [label for label in kept if label in left and label in right]
    rows, columns = ([x for x in kept if x not in other] for other in (right, left))
    if not summed or any(lengths[0][label] != lengths[1][label] for label in summed):
        raise ValueError

    def matrices(x: Any, own: dict[Any, int], *core: list[Any]) -> Any:
        order = [list(own).index(label) for label in (*batch, *core[0], *core[1])]
        groups = *[[label] for label in batch], *core
        return x.transpose(order).reshape([math.prod(map(own.__getitem__, g)) for g in groups])

    product = matmul(
        matrices(a, lengths[0], rows, summed), matrices(b, lengths[1], summed, columns)
    )
    shape = *product.shape[:-2], *map(lengths[0].get, rows), *map(lengths[1].get, columns)
    return product.reshape(shape).transpose([[*batch, *rows, *columns].index(x) for x in kept])


def _labels(text: str, ndim: int) -> list[Any]:
    """The axes of an ellipsis get negative numbers, so that they line up from the last."""
    before, dots, after = text.partition("...")
    labels = [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]
    if "." in labels or not len(labels) == len(set(labels)) == ndim:
        raise ValueError
    return labels
