"""Every row, in the order of the report.

`--against` imports this beside an older sipblas, so a row looks up a new name only as it runs.
"""

import re

from benchmarks import (
    as_found,
    cliffs,
    cubes,
    elementwise,
    evoformer,
    factorisations,
    filters,
    front_ends,
    interrupts,
    layer,
    memory,
    opm,
    overhead,
    pairformer,
    pairformer_tables,
    products,
    receiver,
    reductions,
    solvers,
    streams,
    transforms,
)

FAMILIES = (
    *(elementwise, streams, reductions, products, solvers, factorisations, receiver),
    *(transforms, filters, cubes, front_ends),
    *(overhead, as_found, cliffs, opm, layer, pairformer, evoformer),
)


CASES = {case.name: case for family in FAMILIES for case in family.cases()}
# These are tables of their own, and no races.
TABLES = {
    "peak memory": memory.report,
    "Ctrl-C": interrupts.report,
    "trunk time by part": pairformer_tables.time_report,
    "trunk peak memory": pairformer_tables.memory_report,
}
NAMES = [*CASES, *TABLES]


def select(patterns: list[str]) -> list[str]:
    """The names that any pattern picks. A pattern is a whole name, or else a regular expression."""
    picked = set()
    for pattern in patterns or [""]:
        found = [pattern] if pattern in NAMES else [n for n in NAMES if re.search(pattern, n)]
        if not found:
            raise LookupError(f"no row matches {pattern!r}")
        picked.update(found)
    return [name for name in NAMES if name in picked]
