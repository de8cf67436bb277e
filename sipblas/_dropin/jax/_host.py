"""The host's side of a call from JAX: arrays in, and a block whose weights are packed once."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sipblas._call._dtypes import Array
from sipblas._dropin.jax._kinds import Kind

# AlphaFold 2's trunk has about 90 million. It visits its blocks in a cycle, so a cache that is
# a little too small would never hit.
MOST_PARAMETERS = 2**27
# A tiny block is mostly overhead, so it counts as this many parameters.
_LEAST_CHARGE = 2**14


def loaded(kind: Kind, options: Mapping[str, str], params: Mapping[str, Array]) -> Any:
    return kind.load({"block": params}, "block", **options)


def check_mask(warn: Callable[[], None], _context: Any, out: Any, mask: Any) -> None:
    """Write to `out` whether the mask is all 0 and 1."""
    mask = np.asarray(mask)
    np.asarray(out)[...] = is_binary = ((mask == 0) | (mask == 1)).all()
    if not is_binary:
        warn()


class Host:
    """Keeps the blocks that were used last. XLA reuses memory, so they are known by content."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[Any, tuple[Callable[..., Array], int]] = OrderedDict()
        self._parameters = 0
        self._lock = threading.Lock()

    def run(
        self,
        kind: Kind,
        options: Mapping[str, str],
        _context: Any,
        out: Any,
        params: Mapping[str, Any],
        operands: list[Any],
    ) -> None:
        """The arrays are XLA's own buffers, which are valid only until this returns."""
        params = {name: np.asarray(each) for name, each in params.items()}
        key = kind.load, *options.items(), fingerprint(params)
        with self._lock:
            if key not in self._blocks:
                size = max(sum(array.size for array in params.values()), _LEAST_CHARGE)
                self._blocks[key] = loaded(kind, options, params), size
                self._parameters += size
            self._blocks.move_to_end(key)
            block, _ = self._blocks[key]
            while self._parameters > MOST_PARAMETERS:
                self._parameters -= self._blocks.popitem(last=False)[1][1]
        result = np.asarray(out)
        block(*map(np.asarray, operands), out=result, dtype=result.dtype)


def fingerprint(arrays: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name, array in arrays.items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.digest()
