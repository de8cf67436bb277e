"""The text of a signature, such as ``"a(m, k), x(k), addend y(m) -> (m)"``.

Each operand lists its core axes; any before those are batch axes, and broadcast. An axis that
appears twice in an operand, as in ``a(n, n)``, is two axes of one length, and the second is ``n'``.
An operand may lack an axis marked ``k?``, and the results then lack it too. Words before an operand
qualify it:

=========  ==========================================================================
real       It is real. As a result it is float32, or float64 beside double precision.
stored     A real result of the inputs' own type, which may be a half type.
weak       It never affects the result's type.
optional   It may be None.
in_place   Each element is read just before the same one of the result is written.
addend     Optional, in place, and broadcast along its core axes too.
=========  ==========================================================================
"""

import re
from typing import NamedTuple

_QUALIFIERS = {"real", "stored", "weak", "optional", "in_place", "addend"}


class Parameter(NamedTuple):
    name: str
    qualifiers: frozenset[str]
    # The second use of a name within one operand is marked with a prime.
    axes: tuple[str, ...]
    last_is_optional: bool


def parse(text: str) -> tuple[list[Parameter], list[Parameter]]:
    """The inputs and the results."""
    inputs, results = (re.findall(r"([\w ]*)\((.*?)\)", side) for side in text.split("->"))
    return [_parameter(*found) for found in inputs], [_parameter(*found) for found in results]


def _parameter(words: str, axes: str) -> Parameter:
    [name] = set(words.split()) - _QUALIFIERS or {"out"}
    labels = re.findall(r"[\w']+", axes)
    primed = tuple(label + "'" * labels[:i].count(label) for i, label in enumerate(labels))
    return Parameter(name, frozenset(words.split()) - {name}, primed, axes.endswith("?"))
