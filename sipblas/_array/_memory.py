"""The memory under an `Array` and its views. That of a conjugate is filled only when needed."""

from threading import Lock
from typing import Any
from weakref import ref

import numpy as np

from sipblas._call._convert import store
from sipblas._call._dtypes import Array


class Memory:
    def __init__(self, root: Any) -> None:
        self.root = root
        # Each `Array` on this memory holds the token, and one view of the root.
        self.token = object()
        # Once other code has seen the address, it may write there at any time.
        self.is_exposed = False
        # Until a conjugate is filled, this is the `Array` that it is of.
        self.source: Any = None
        self._filling = Lock()
        self._conjugates: list[ref[Memory]] = []

    def put_off(self, source: Any) -> None:
        """The root is to hold its conjugate. The two are dense, and in one order."""
        self.source, waiting = source, source._memory._conjugates
        waiting.append(ref(self, waiting.remove))

    def fill(self) -> None:
        """This comes before any read."""
        if self.source is None:
            return
        with self._filling:
            if self.source is not None:
                store(self.root, self.source._stored, conj=True)
                self.source = None

    def expose(self) -> None:
        """This comes before any write, and before other code gets a view."""
        self.is_exposed = True
        for memory in [self, *[each() for each in self._conjugates.copy()]]:
            if memory is not None:
                memory.fill()

    def in_source(self, source: Array, view: Array) -> Array:
        """The elements of the source whose conjugates that view of the root is to hold."""
        size, offset = source.itemsize, view.ctypes.data - self.root.ctypes.data
        start, *strides = (each * size // view.itemsize for each in (offset, *view.strides))
        return np.ndarray(
            view.shape, source.dtype, source.ravel("K").view(np.uint8), start, strides
        )
