"""The memory under an `Array` and its views. That of a conjugate is filled only when needed."""

from typing import Any
from weakref import WeakSet

import numpy as np

from sipblas._call._dtypes import Array
from sipblas._elementwise._conversions import cast


class Memory:
    def __init__(self, root: Any) -> None:
        self.root = root
        # Each `Array` on this memory holds the token, and one view of the root.
        self.token = object()
        # Until a conjugate is filled, this is the `Array` that it is of.
        self.source: Any = None
        self._conjugates: WeakSet[Memory] | None = None

    def put_off(self, source: Any) -> None:
        """The root is to hold its conjugate. The two are dense, and in one order."""
        theirs, self.source = source._memory, source
        theirs._conjugates = theirs._conjugates or WeakSet()
        theirs._conjugates.add(self)

    def fill(self) -> None:
        """This comes before any read."""
        if (source := self.source) is not None:
            values = source._stored
            if values.dtype != self.root.dtype:
                values = cast(values, None, out=self.root)
            np.conjugate(values, out=self.root)
            self.source = None

    def expose(self) -> None:
        """This comes before any write, and before other code gets a view."""
        self.fill()
        for each in list(self._conjugates or ()):
            each.fill()
        self._conjugates = None

    def in_source(self, view: Array) -> Array:
        """The elements of the source whose conjugates that view of the root is to hold."""
        source = self.source._stored
        size, offset = source.itemsize, view.ctypes.data - self.root.ctypes.data
        start, *strides = (each * size // view.itemsize for each in (offset, *view.strides))
        return np.ndarray(
            view.shape, source.dtype, source.ravel("K").view(np.uint8), start, strides
        )
