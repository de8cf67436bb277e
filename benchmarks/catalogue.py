"""Every row, in the order of the report.

`--against` imports this beside an older sipblas, so a row looks up a new name only as it runs.
"""

import re

from benchmarks import (
    arrays,
    as_found,
    beside_scipy,
    cliffs,
    conditioning,
    cores,
    cubes,
    elementwise,
    evoformer,
    factorisations,
    filters,
    front_ends,
    halves,
    interrupts,
    layer,
    links,
    many_ranks,
    memory,
    opm,
    overhead,
    pairformer,
    pairformer_tables,
    predictions,
    products,
    ranks,
    receiver,
    recursions,
    reductions,
    short_blocks,
    solvers,
    spectra,
    stacks,
    streams,
    transforms,
)

SECTIONS = {
    "Element-wise work and reductions": (elementwise, streams, reductions),
    "Products": (products, halves),
    "Solvers and factorisations": (solvers, factorisations),
    "Transforms and filters": (transforms, filters, recursions, spectra, cubes),
    "Radio and radar chains": (receiver, front_ends),
    "NumPy code on wrapped arrays": (arrays,),
    "PyTorch code as it is": (links,),
    "Single calls, layouts and hard inputs": (overhead, as_found, cliffs),
    "Odd inputs, and the price of accuracy": (beside_scipy, conditioning),
    "Proteins": (opm, layer, pairformer, evoformer, stacks),
}
_ROWS = [(title, case) for title in SECTIONS for part in SECTIONS[title] for case in part.cases()]
CASES = {case.name: case for _, case in _ROWS}
SECTION_OF = {case.name: title for title, case in _ROWS}
# These are tables of their own, and no races.
TABLES = {
    "short blocks": short_blocks.report,
    "tiny products": halves.tiny_report,
    "peak memory": memory.report,
    "Ctrl-C": interrupts.report,
    "trunk time by part": pairformer_tables.time_report,
    "trunk peak memory": pairformer_tables.memory_report,
    "stack on many cores": stacks.bound_report,
}
RANKS = {
    "ranks speed": ranks.speed_report,
    "ranks memory": ranks.memory_report,
    "ranks model": many_ranks.report,
}
BOUNDS = {f"cores {name}": name for name in cores.ROWS}
NAMES = [*CASES, *TABLES, *predictions.ROWS, *RANKS, *BOUNDS]


def select(patterns: list[str]) -> list[str]:
    """The names that any pattern picks. A pattern is a whole name, or else a regular expression."""
    picked = set()
    for pattern in patterns or [""]:
        found = [pattern] if pattern in NAMES else [n for n in NAMES if re.search(pattern, n)]
        if not found:
            raise LookupError(f"no row matches {pattern!r}")
        picked.update(found)
    return [name for name in NAMES if name in picked]
