"""The data caches of one core, from which the kernels take their block sizes."""

from contextlib import suppress
from pathlib import Path

# Each level has a size in KiB for a system that does not tell, and a range worth planning for.
# Larger blocks gain nothing, and would take more scratch.
_LEVELS = {1: (32, 16, 128), 2: (512, 256, 2048)}


def cache_sizes(cpu: Path = Path("/sys/devices/system/cpu/cpu0")) -> tuple[int, int]:
    """The bytes of the first two levels."""
    found = {}
    for cache in cpu.glob("cache/index*"):
        with suppress(OSError, ValueError):
            level, kind, size = ((cache / name).read_text() for name in ("level", "type", "size"))
            if kind.strip() != "Instruction":
                found[int(level)] = int(size.strip().removesuffix("K"))
    l1, l2 = (
        1024 * min(max(found.get(level) or usual, least), most)
        for level, (usual, least, most) in _LEVELS.items()
    )
    return l1, l2
