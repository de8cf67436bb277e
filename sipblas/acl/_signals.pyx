"""Holds back Python's signal handlers. It is compiled, as they can run between any two lines."""

import _signal
import threading

cimport cython
from posix.signal cimport sigaction, sigaction_t


cdef int swap(int number, handler) except -1:
    """Change only Python's handler. Another library may have put its own in front."""
    cdef sigaction_t action
    sigaction(number, NULL, &action)
    _signal.signal(number, handler)
    sigaction(number, &action, NULL)
    return 0


@cython.final
cdef class Uninterrupted:
    """Enters and leaves a context manager. Signals that come meanwhile are handled afterwards.

    A KeyboardInterrupt inside could lose the report of a fault, or leave a lock held.
    """

    cdef object manager
    cdef dict handlers
    cdef list waiting

    def __init__(self, manager):
        self.manager, self.handlers, self.waiting = manager, {}, []

    def __enter__(self):
        try:
            if threading.get_ident() == threading.main_thread().ident:
                self.hold()
            self.manager.__enter__()
        except BaseException:
            self.release()
            raise

    def __exit__(self, *exception):
        try:
            self.manager.__exit__(*exception)
        finally:
            self.release()

    def __call__(self, number, frame):
        self.waiting.append((self.handlers[number], number, frame))

    cdef hold(self):
        getsignal = _signal.getsignal
        for number in range(1, _signal.NSIG):
            handler = getsignal(number)
            if callable(handler):
                swap(number, self)
                self.handlers[number] = handler

    cdef release(self):
        try:
            for number in list(self.handlers):
                swap(number, self.handlers[number])
                del self.handlers[number]
            while self.waiting:
                handler, number, frame = self.waiting.pop(0)
                handler(number, frame)
        finally:
            # A handler may raise, also within a swap, and the others must not be lost.
            if self.handlers or self.waiting:
                self.release()
