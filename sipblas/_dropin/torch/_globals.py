"""Finds the global values that a model's code reads, so that a change to one is seen.

Each name in a function that ran is looked up in its globals. From there the search follows the
attributes that the function names, and the items under its strings, as in `config.FLAGS["x"]`.
"""

import os
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, SimpleNamespace
from typing import Any, NamedTuple

from sipblas._dropin.torch._describe import PLAIN, plain

_LIBRARIES = frozenset(["torch", "einops", "sipblas", *sys.stdlib_module_names])
_ABSENT = object()
# `torch.compile` can guard only what it reaches from a global, so it is shown the owners here.
_owners = SimpleNamespace()


class _Read(NamedTuple):
    owner: Any
    key: Any
    is_item: bool

    def value(self) -> Any:
        if isinstance(self.owner, set):
            return self.key in self.owner
        if isinstance(self.owner, list):
            return self.owner[self.key] if -len(self.owner) <= self.key < len(self.owner) else None
        return (self.owner if self.is_item else vars(self.owner)).get(self.key, _ABSENT)


class Globals:
    """What the code of the packages `homes` read, or its helpers, and the values when it began."""

    def __init__(self, homes: Collection[str] = ()) -> None:
        self._homes = homes
        self._seen: set[CodeType] = set()
        self._values: dict[tuple[int, Any], tuple[_Read, Any]] = {}
        # The plain ones, for `guard`.
        self.names: tuple[tuple[str, Any, bool], ...] = ()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The functions that this thread calls."""
        before = sys.gettrace()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(before)

    def changed(self) -> str | None:
        """The name of one that has another value now."""
        for read, old in tuple(self._values.values()):
            new = read.value()
            if new is not old and not (type(new) is type(old) in PLAIN and new == old):
                return str(read.key)
        return None

    def _enter(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code is os.environ.__getitem__.__code__ and self._has_called(frame):
            self._follow([_Read(os.environ, frame.f_locals["key"], True)], code)
        if code in self._seen or (package := _package_of(frame)) in _LIBRARIES:
            return
        # A module that is first imported now sets its own globals.
        if (package in self._homes or self._has_called(frame)) and not _is_importing(frame):
            self._seen.add(code)
            reads = [_Read(frame.f_globals, name, True) for name in code.co_names]
            self._follow([read for read in reads if read.value() is not _ABSENT], code)

    def _has_called(self, frame: FrameType) -> bool:
        """Whether watched code has, itself or through the standard library."""
        caller = frame.f_back
        while caller and _package_of(caller) in sys.stdlib_module_names:
            caller = caller.f_back
        return caller is not None and caller.f_code in self._seen

    def _follow(self, reads: list[_Read], code: CodeType) -> None:
        met, keys = set(), [*code.co_consts, *(read.value() for read in reads)]
        while reads:
            read = reads.pop()
            if (key := (id(read.owner), read.key)) in met:
                continue
            met.add(key)
            value = read.value()
            reads += _within(value, code.co_names, keys)
            if key not in self._values:
                self._values[key] = read, value
                if isinstance(value, PLAIN) and (not read.is_item or type(read.owner) is dict):
                    setattr(_owners, name := f"at{id(read.owner)}", read.owner)
                    self.names += ((name, read.key, read.is_item),)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_importing(frame: FrameType) -> bool:
    return any(_package_of(each) == "importlib" for each, _ in traceback.walk_stack(frame))


def _within(owner: Any, names: Collection[str], keys: Collection[Any]) -> list[_Read]:
    if isinstance(owner, dict | list | set):
        kind = int if isinstance(owner, list) else str
        return [_Read(owner, key, True) for key in keys if type(key) is kind]
    # An attribute that the class provides may later be set on the instance.
    holders = [each for each in (owner, *type(owner).__mro__) if hasattr(each, "__dict__")]
    found = [name for name in names if any(name in vars(each) for each in holders)]
    own = [each for each in holders if each is owner or each.__module__ != "builtins"]
    return [_Read(each, name, False) for name in found for each in own]


def guard(names: tuple[tuple[str, Any, bool], ...]) -> None:
    """Read them in sight of `torch.compile`, which then compiles again when one changes."""
    for name, key, is_item in names:
        owner = getattr(_owners, name)
        plain(str(key), owner[key] if is_item else getattr(owner, key))
