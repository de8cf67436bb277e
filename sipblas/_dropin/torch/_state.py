"""Finds what a model's code reads besides its module and arguments, so that a change is seen.

Each name in a function that ran is looked up in its globals, its closure and the module's classes.
From there the search follows the attributes that the function names, and all items of containers.
Code that reads anything else, such as a file or a thread's mode, is refused.
"""

import dis
import gc
import inspect
import itertools
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch

from sipblas._dropin.torch._describe import PLAIN, Departure, is_rearrange

_LIBRARIES = frozenset(["torch", "einops", "sipblas", *sys.stdlib_module_names])
_ABSENT, _LENGTH = object(), "length of a container"
# These change without a new value under any name, or differ from thread to thread.
_OPAQUE = (np.ndarray, torch.Tensor, np.random.Generator, np.random.RandomState, threading.local)
# These functions answer from the system, or from a mode of PyTorch's, or from a tensor's layout.
_QUERIES = re.compile(
    r"(posix|_?io|time|random|_socket|_contextvars)\.|.*\bdatetime\."
    r"|torch\.backends|torch\b.*\.(_?(is|get|are)_\w+|stride|data_ptr)$"
)
# These have an effect that no result shows, and that a trial must not have.
_EFFECTS = re.compile(r"builtins\.print$|torch\.random\.|torch\b.*\bGenerator\.")
# The description of a call holds the answers to these, or they never change.
_DESCRIBED = re.compile(
    r"torch.*\.(is_(tensor|floating_point|complex|scripting|available|(grad|autocast)_enabled)"
    r"|get_(autocast_(gpu_)?|default_)dtype)$"
)
_states: WeakValueDictionary[str, "State"] = WeakValueDictionary()
_numbers = itertools.count()


class _Read(NamedTuple):
    owner: Any
    key: Any
    is_item: bool = False

    def value(self) -> Any:
        owner, key, is_item = self
        if not is_item:
            return owner.cell_contents if type(owner) is CellType else vars(owner).get(key, _ABSENT)
        if key is _LENGTH:
            return len(owner)
        if isinstance(owner, set):
            return key in owner
        if isinstance(owner, (list, tuple)):
            return owner[key] if key < len(owner) else _ABSENT
        return owner.get(key, _ABSENT)


class State:
    """What the code of some classes read, or its helpers, and the values when it began."""

    def __init__(self, classes: Collection[type]) -> None:
        self._classes = [cls for cls in classes if package(cls) not in _LIBRARIES]
        self._homes = set(map(package, self._classes))
        # Hashing code takes long, so its id is the key.
        self._seen: dict[int, CodeType] = {}
        self._values: dict[tuple[int, Any], tuple[_Read, Any]] = {}
        # This says why no trial can vouch for the code, or is "".
        self.refusal = ""
        self.name = f"state{next(_numbers)}"
        _states[self.name] = self

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the functions that this thread calls. It must be the trial's own."""
        sys.setprofile(self._notice)
        try:
            yield
        finally:
            sys.setprofile(None)
        if name := self.changed():
            self.refusal, self._values = f"its code changes the global {name}", {}

    def changed(self) -> str | None:
        """The name of one that has another value now."""
        for read, old in tuple(self._values.values()):
            new = read.value()
            if new is not old and not (type(new) is type(old) in PLAIN and new == old):
                return str(read.key)
        return None

    def _notice(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and self._is_watched(frame):
            module = called.__module__ or type(called.__self__).__module__
            self._check_call(f"{module}.{called.__qualname__}", frame)
        elif event == "call":
            code, author = frame.f_code, package(frame.f_globals)
            if author not in _LIBRARIES:
                if author in self._homes or self._is_watched(frame.f_back):
                    self._enter(frame)
            elif code is os.environ.__getitem__.__code__ and self._is_watched(frame):
                self._follow([_Read(os.environ, frame.f_locals["key"], True)], ())
            # PyTorch's compiler wraps `manual_seed`, which hides its caller.
            elif author == "torch" and (
                code.co_name == "manual_seed" or self._is_watched(frame.f_back)
            ):
                self._check_call(f"{frame.f_globals['__name__']}.{code.co_name}", frame)

    def _is_watched(self, frame: FrameType | None) -> bool:
        """Whether it runs watched code, or the standard library on behalf of that."""
        while frame and package(frame.f_globals) in sys.stdlib_module_names:
            frame = frame.f_back
        return frame is not None and id(frame.f_code) in self._seen

    def _check_call(self, name: str, frame: FrameType) -> None:
        if _EFFECTS.match(name) and not _is_importing(frame):
            raise Departure(f"its code calls {name}, which sipblas would not repeat")
        if _QUERIES.match(name) and not _DESCRIBED.match(name) and not _is_importing(frame):
            self.refusal = f"its code calls {name}, whose answer sipblas cannot watch"

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        # A module that is first imported now sets its own globals.
        if id(code) in self._seen or _is_importing(frame):
            return
        # The function's own name leads to its defaults.
        names = {*code.co_names, code.co_name}
        if names & {"getattr", "hasattr"}:
            names.update(each for each in code.co_consts if isinstance(each, str))
        reads = [_Read(frame.f_globals, name, True) for name in names if name in frame.f_globals]
        reads += [_Read(cls, name) for cls in self._classes for name in names & vars(cls).keys()]
        imported = {op.argval for op in dis.get_instructions(code) if op.opname == "IMPORT_NAME"}
        reads += [_Read(sys.modules, name, True) for name in imported & sys.modules.keys()]
        # A closure that watched code makes holds only that code's own variables.
        is_made_here = any(code in each.co_consts for each in self._seen.values())
        if set(code.co_freevars) - {"__class__"} and not is_made_here:
            reads += self._cells(code)
        self._seen[id(code)] = code
        self._follow(reads, names)

    def _cells(self, code: CodeType) -> list[_Read]:
        """A frame does not show its function, so these are of every function with that code."""
        functions = [each for each in gc.get_referrers(code) if isinstance(each, FunctionType)]
        if not functions:
            self.refusal = f"the closure of {code.co_name} cannot be found"
        cells = (zip(each.__closure__ or (), code.co_freevars, strict=True) for each in functions)
        return [_Read(*cell) for each in cells for cell in each if cell[0] != CellType()]

    def _follow(self, reads: list[_Read], names: Collection[str]) -> None:
        met = set()
        while reads:
            read = reads.pop()
            if (key := (id(read.owner), read.key)) in met:
                continue
            met.add(key)
            value = read.value()
            if isinstance(value, _OPAQUE) or value is np.random:
                self.refusal = f"its code reads {read.key}, whose contents sipblas cannot watch"
            reads += _within(value, names)
            self._values.setdefault(key, (read, value))


def package(owner: type | Mapping[str, Any]) -> str:
    """The top-level package of a class, or of the module with these globals."""
    name = owner.__module__ if isinstance(owner, type) else owner.get("__name__")
    return str(name).partition(".")[0]


def named(name: str) -> State:
    return _states[name]


def check_authors(method: str, classes: Sequence[tuple[str, type]]) -> None:
    """Code that was added from outside the model may do things that no result shows.

    `classes` has the path and the class of a module, and then those of its descendants.
    """
    first = [cls for cls in classes[0][1].__mro__[:-1] if method in vars(cls)]
    home = package([cls for cls in first if cls is not torch.nn.Module][-1])
    for cls, path in {cls: path for path, cls in reversed(classes)}.items():
        # `sipblas run` wraps the `__call__` of all modules.
        authors = (home, "torch", "sipblas", *["einops"] * is_rearrange(cls))
        bases = [base for base in cls.__mro__ if package(base) == home]
        names = {name for base in bases for name in vars(base) if name[:2] != "__"}
        for name in sorted(names | {"forward", "__call__"}):
            member = getattr(cls, name)
            # functools.wraps copies a function's __module__, but not its globals.
            if inspect.isfunction(member) and package(member.__globals__) not in authors:
                author = member.__globals__.get("__name__")
                raise Departure(f"{path or cls.__name__}.{name} is replaced by {author}")


@contextmanager
def unwatched(watcher: Any = None) -> Iterator[Callable[[], Any]]:
    """Watching slows every call, and sipblas's own need none. What this yields watches again."""
    before = sys.getprofile()
    sys.setprofile(watcher)
    try:
        yield partial(unwatched, before)
    finally:
        sys.setprofile(before)


def _is_importing(frame: FrameType) -> bool:
    return any(package(each.f_globals) == "importlib" for each, _ in traceback.walk_stack(frame))


def _within(owner: Any, names: Collection[str]) -> list[_Read]:
    if isinstance(owner, dict | set | list):
        keys = range(len(owner)) if isinstance(owner, list) else owner
        return [_Read(owner, key, True) for key in [_LENGTH, *keys]]
    if isinstance(owner, FunctionType) and package(owner.__globals__) not in _LIBRARIES:
        defaults = (*(owner.__defaults__ or ()), *(owner.__kwdefaults__ or {}).values())
        return _within(defaults, names) + [_Read(owner, name) for name in vars(owner)]
    if isinstance(owner, tuple):
        return [
            _Read(owner, i, True) for i, each in enumerate(owner) if not isinstance(each, PLAIN)
        ]
    # An attribute that the class provides, or that `getattr` misses, may later be set anywhere.
    holders = [each for each in (owner, *type(owner).__mro__) if hasattr(each, "__dict__")]
    probes = "getattr" in names or "hasattr" in names
    found = [name for name in names if probes or any(name in vars(each) for each in holders)]
    own = [each for each in holders if each is owner or each.__module__ != "builtins"]
    return [_Read(each, name) for name in found for each in own]


def _status(name: str) -> str:
    if not name.startswith("state"):
        raise AttributeError(name)
    state = _states.get(name)
    return "changed" if state is None or state.changed() else state.refusal


# `torch.compile` does not trace a module's `__getattr__`, but calls it again before each run.
_statuses = ModuleType("statuses")
vars(_statuses)["__getattr__"] = _status


def guard(name: str) -> None:
    """Make `torch.compile` compile again when the state of that name changes."""
    if getattr(_statuses, name) == "changed":
        raise Departure("a global changed while it was compiled")
