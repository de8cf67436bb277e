"""What a signal handler must not interrupt. It is compiled, as one may run between any lines."""

import _signal
import os
import threading
from contextvars import ContextVar

cimport cython
from posix.signal cimport sigaction, sigaction_t

from sipblas.acl._errors import AclError

# What each enclosing `with` chose, innermost last. A new thread starts with none.
chosen = ContextVar("chosen", default=())
# Only the outermost needs to hold the handlers back.
cdef object outermost = None


cdef bint swap(int number, old, new) except -1:
    """Replace Python's handler if it is still `old`, and keep any in front, such as CANN's."""
    cdef sigaction_t before
    sigaction(number, NULL, &before)
    # This first runs the handlers that are due, and they may install others.
    found = _signal.signal(number, new)
    if found is not old:
        _signal.signal(number, found)
        return False
    sigaction(number, &before, NULL)
    return True


@cython.final
cdef class Uninterrupted:
    """Enters and leaves a context manager. Signals that come meanwhile are handled afterwards.

    A KeyboardInterrupt inside could lose the report of a fault, or leave a lock held. A finalizer
    cannot be put off, so one is refused if its thread is among the `threads` that are inside.
    """

    cdef object manager
    cdef set threads
    cdef dict handlers
    cdef list held, waiting

    def __init__(self, manager, set threads):
        self.manager, self.threads = manager, threads
        self.handlers, self.held, self.waiting = {}, [], []

    def __enter__(self):
        thread = threading.get_ident()
        if thread in self.threads:
            raise AclError("a finalizer cannot use the device during another call of sipblas.acl")
        try:
            if thread == threading.main_thread().ident and outermost is None:
                self.hold()
            self.threads.add(thread)
            self.manager.__enter__()
        except BaseException:
            self.threads.discard(thread)
            self.release()
            raise

    def __exit__(self, *exception):
        try:
            self.manager.__exit__(*exception)
        finally:
            self.threads.discard(threading.get_ident())
            self.release()

    def __call__(self, number, frame):
        # A handler that was installed meanwhile may keep this one, and call it much later.
        if self.held:
            self.waiting.append((self.handlers[number], number, frame))
        else:
            self.handlers[number](number, frame)

    cdef hold(self):
        global outermost
        getsignal = _signal.getsignal
        for number in range(1, _signal.NSIG):
            while callable(handler := getsignal(number)):
                self.handlers[number] = handler
                self.held.append(number)
                if swap(number, handler, self):
                    break
        outermost = self

    cdef release(self):
        global outermost
        if outermost is self:
            outermost = None
        try:
            while self.held:
                number = self.held[-1]
                if _signal.getsignal(number) is self:
                    swap(number, self, self.handlers[number])
                self.held.pop()
            while self.waiting:
                handler, number, frame = self.waiting.pop(0)
                handler(number, frame)
        finally:
            # A handler may raise, also within a swap, and the others must not be lost.
            if self.held or self.waiting:
                self.release()


def release_in_child():
    """Another thread may fork while the main one holds the handlers back."""
    global outermost
    cdef Uninterrupted holder
    for number in range(1, _signal.NSIG):
        while isinstance(found := _signal.getsignal(number), Uninterrupted):
            holder = found
            swap(number, holder, holder.handlers[number])
    if outermost is not None:
        (<Uninterrupted>outermost).held.clear()
    outermost = None


os.register_at_fork(after_in_child=release_in_child)


cdef class Choice:
    """Within a `with` block, it and what its `_choose` gives are the last of `chosen`."""

    def __enter__(self):
        chosen.set((*chosen.get(), (self, self._choose())))
        return self

    def __exit__(self, *exception):
        # A generator may leave its block inside a block that began later.
        choices = chosen.get()
        for i in reversed(range(len(choices))):
            if choices[i][0] is self:
                chosen.set(choices[:i] + choices[i + 1:])
                return


@cython.final
@cython.no_gc_clear
cdef class Loan:
    """Appends an item to `lender` when it dies. In a `__del__`, Ctrl-C and the item may be lost."""

    cdef object item, lender

    def __cinit__(self, item, lender):
        self.item, self.lender = item, lender

    def __dealloc__(self):
        self.lender.append(self.item)
