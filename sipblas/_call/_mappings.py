"""Finds the same bytes of a file in two memory maps, whose addresses do not show it."""

import mmap
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np


class _Place(NamedTuple):
    device: bytes
    inode: bytes
    # The address at which the file's first byte would lie.
    origin: int


_places: WeakKeyDictionary[mmap.mmap, _Place] = WeakKeyDictionary()


def distance(first: mmap.mmap, second: mmap.mmap) -> int:
    """From a byte in the first map to the same byte in the second, or 0 if they share no file."""
    one, other = _place_of(first), _place_of(second)
    return other.origin - one.origin if one[:2] == other[:2] else 0


def _place_of(memory: mmap.mmap) -> _Place:
    """Linux is asked, as a file may have several names or none."""
    if memory not in _places:
        address = np.frombuffer(memory, np.uint8).ctypes.data
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            start, end = (int(each, 16) for each in span.split(b"-"))
            if start <= address < end:
                # Memory that has no file is a file of its own.
                name = span if inode == b"0" else inode
                _places[memory] = _Place(device, name, start - int(offset, 16))
                break
    return _places[memory]
