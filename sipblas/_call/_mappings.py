"""Finds the same bytes of a file in two memory maps, whose addresses do not show it.

A tensor or a buffer does not say where its memory came from, so Linux is asked. Its list of
mappings is slow to read, and a look at the page table spares that for all ordinary memory.
"""

import os
from mmap import PAGESIZE, mmap
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sipblas._call._tensors import is_tensor

# An entry of the page table has 8 bytes. Its top three bits say: present, swapped, of a file.
_ANONYMOUS_TOP_BYTES = bytes(range(0b100_00000, 0b101_00000))
_PAGES_PER_READ = 512


class FileMap(NamedTuple):
    addresses: range
    # This is its device and inode, as a file may have several names or none.
    file: tuple[bytes, bytes]
    # The file's first byte would lie at this address.
    origin: int
    # A private map shows what others write to the file, but keeps its own writes.
    is_shared: bool


_known: WeakKeyDictionary[Any, FileMap] = WeakKeyDictionary()


def file_map(start: int, end: int, owner: Any) -> FileMap | None:
    """The map that holds those addresses, if any does. `owner` keeps them alive."""
    key = owner.untyped_storage() if is_tensor(owner) else owner
    # Any other owner might map something else at the same address later.
    is_lasting = key is not owner or isinstance(owner, mmap)
    found = _known.get(key) if is_lasting else None
    if found is None or start not in found.addresses:
        found = None if _is_anonymous(start, end) else _listed(start)
        if found and is_lasting:
            _known[key] = found
    return found


def _is_anonymous(start: int, end: int) -> bool:
    """Whether every page is known to belong to no file. One that is not in memory may."""
    first, stop = start // PAGESIZE, -(-end // PAGESIZE)
    try:
        table = os.open("/proc/self/pagemap", os.O_RDONLY)
    except OSError:
        return False
    try:
        for page in range(first, stop, _PAGES_PER_READ):
            entries = os.pread(table, 8 * min(_PAGES_PER_READ, stop - page), 8 * page)
            if not entries or entries[7::8].strip(_ANONYMOUS_TOP_BYTES):
                return False
    finally:
        os.close(table)
    return True


def _listed(address: int) -> FileMap | None:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, mode, offset, device, inode = line.split()[:5]
        start, end = (int(each, 16) for each in span.split(b"-"))
        if start <= address < end and device != b"00:00":
            origin = start - int(offset, 16)
            return FileMap(range(start, end), (device, inode), origin, mode.endswith(b"s"))
    return None
