"""Devices, streams and events, and which of them are current."""

import operator
from typing import Any, NoReturn

from sipblas.acl import _binding
from sipblas.acl._context import Context
from sipblas.acl._errors import AclError
from sipblas.acl._queue import Marker, Queue
from sipblas.acl._runtime import RUNTIME
from sipblas.acl._signals import Choice, Loan, chosen


def current() -> tuple[Context, Queue]:
    if choices := chosen.get():
        return choices[-1][1]
    context = RUNTIME.context(0)
    return context, context.default_queue


def device_count() -> int:
    """Return the number of Ascend NPUs, or 0 if there is none that can be used.

    ``python -m sipblas`` says why there is none.
    """
    try:
        return RUNTIME.device_count()
    except AclError:
        return 0


def is_available() -> bool:
    """Return whether an Ascend NPU can be used. It never raises."""
    return device_count() > 0


class Local:
    """Stands for something on a device, so it has no copy and no meaning in another process."""

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a sipblas.acl.{type(self).__name__} cannot be pickled or copied; "
            "sipblas.acl.asnumpy brings an array to the host"
        )


class Device(Choice):
    """An NPU. In a ``with`` block it is this thread's current device; outside any, 0 is.

    Parameters
    ----------
    index : int, optional
        From 0 to ``device_count() - 1``. The default is the current device.
    """

    def __init__(self, index: int | None = None) -> None:
        self._context = current()[0] if index is None else RUNTIME.context(operator.index(index))

    @property
    def index(self) -> int:
        """Its place among the visible devices."""
        return self._context.index

    @property
    def name(self) -> str:
        """The runtime's name for the chip, such as ``"Ascend910B4"``."""
        return self._context.chip

    def memory_info(self) -> tuple[int, int]:
        """Return the free and the total bytes of its memory."""
        with self._context.entered():
            return _binding.memory_info()

    def synchronize(self) -> None:
        """Wait for the work on all of sipblas's streams here."""
        with self._context.entered():
            self._context.synchronize(self._context.queues)

    def free_unused_memory(self) -> None:
        """Wait for queued work, then give the pooled memory that no array holds to the runtime."""
        with self._context.entered():
            self._context.trim()
            for queue in list(self._context.queues):
                self._context.retire_transforms(queue, 0)

    def _choose(self) -> tuple[Context, Queue]:
        # The device keeps the stream that an enclosing block chose on it.
        queues = dict(choice for _, choice in chosen.get())
        return self._context, queues.get(self._context, self._context.default_queue)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.index == self.index

    def __hash__(self) -> int:
        return self.index

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.index,)

    def __repr__(self) -> str:
        return f"Device({self.index})"


class Stream(Local, Choice):
    """A queue of work on the current device. In a ``with`` block, it and its device are current.

    Work on different streams may run at once. If it shares an array, sipblas keeps its order.
    """

    def __init__(self) -> None:
        self._context = current()[0]
        with self._context.entered():
            self._queue = self._context.take_queue()
            self._loan = Loan(self._queue, self._context.spare_queues)

    @property
    def device(self) -> Device:
        """The device that it runs on."""
        return Device(self._context.index)

    def synchronize(self) -> None:
        """Wait for its work. A fault on the device is raised here."""
        with self._context.entered():
            self._context.synchronize([self._queue])

    def record(self, event: "Event | None" = None) -> "Event":
        """Record an event, or a new one, after the work queued so far, and return it."""
        return (Event() if event is None else _checked("event", event, Event)).record(self)

    def wait_event(self, event: "Event") -> None:
        """Hold back the work that is queued from now on until the event has happened."""
        context, marker = _checked("event", event, Event)._recorded("event")
        if context is not self._context:
            raise ValueError(
                f"event must be recorded on the stream's device, {self._context.index}, "
                f"got one of device {context.index}"
            )
        with context.entered():
            context.limit_markers()
            self._queue.wait_for(marker)

    def _choose(self) -> tuple[Context, Queue]:
        return self._context, self._queue


class Event(Local):
    """A point in a stream's work, to wait for or to time. It may be recorded again."""

    def __init__(self) -> None:
        current()[0].require_running()
        self._recording: tuple[Context, Marker] | None = None

    def record(self, stream: Stream | None = None) -> "Event":
        """Place the event after the work queued on `stream`, or the current one, and return it."""
        if stream is None:
            context, queue = current()
        else:
            context, queue = _checked("stream", stream, Stream)._context, stream._queue
        with context.entered():
            context.limit_markers()
            self._recording = context, context.mark(queue)
        return self

    def synchronize(self) -> None:
        """Wait until it has happened. One that was never recorded has."""
        if self._recording:
            context, marker = self._recording
            with context.entered():
                context.wait(marker.queue, _binding.synchronize_event, marker.handle)

    def elapsed_time(self, end: "Event") -> float:
        """Wait for their stream, and return the milliseconds from this event to `end`."""
        context, first = self._recorded("the first event")
        last = _checked("end", end, Event)._recorded("end")[1]
        if first.queue is not last.queue:
            raise ValueError("end must be recorded on the same stream as the first event")
        with context.entered():
            context.synchronize([first.queue])
            return _binding.elapsed_milliseconds(first.handle, last.handle)

    def _recorded(self, name: str) -> tuple[Context, Marker]:
        if self._recording is None:
            raise ValueError(f"{name} must be recorded first")
        return self._recording


def _checked(name: str, value: Any, expected: type) -> Any:
    if not isinstance(value, expected):
        raise TypeError(
            f"{name} must be a sipblas.acl.{expected.__name__}, got {type(value).__name__}"
        )
    return value
