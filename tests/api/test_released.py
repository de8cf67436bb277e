"""Holds the public names and signatures to released.txt."""

import ast
import inspect
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pytest

import sipblas
from tests.support import needs_halves, public_names

pytestmark = needs_halves

MODULES = [
    "sipblas",
    "sipblas.blas",
    "sipblas.fft",
    "sipblas.signal",
    "sipblas.torch",
    "sipblas.opm",
    "sipblas.opm.torch",
    "sipblas.acl",
    "sipblas.trunk",
]
LISTING = Path(__file__).with_name("released.txt")
RELEASED = [line for line in LISTING.read_text().splitlines() if line and line[0] != "#"]


class Source(str):
    """Shows in a signature without quotes."""

    __repr__ = str.__str__


def signature_of(function):
    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty:
            text = default.__name__ if isinstance(default, type) else repr(default)
            # The repr of a sentinel holds its address.
            default = Source("..." if text.startswith("<") else text)
        return parameter.replace(annotation=parameter.empty, default=default)

    return str(inspect.Signature(map(plain, inspect.signature(function).parameters.values())))


def members_of(cls):
    # What built-in bases add differs between versions of Python.
    names = {name for base in cls.__mro__ if base.__module__ != "builtins" for name in vars(base)}
    # A block's arguments are attributes, and show in its signature. `Weights` also lists them.
    arguments = set(getattr(cls, "__dataclass_fields__", ()))
    names = names | arguments if cls is sipblas.opm.Weights else names - arguments
    return sorted(
        name for name in names if name[0] != "_" or name in ("__call__", "__enter__", "__exit__")
    )


def lines_of(name, value):
    if isinstance(value, type) and not value.__module__.startswith("sipblas"):
        yield f"{name} = {value.__name__}"
        return
    yield name + signature_of(value) if callable(value) else name
    if isinstance(value, type):
        # Even an optional field at the end would break code that unpacks the tuple.
        if issubclass(value, tuple):
            yield f"{name}._fields = {', '.join(value._fields)}"
        for member in members_of(value):
            yield from lines_of(f"{name}.{member}", getattr(value, member, None))


def present_lines():
    lines = set()
    for name in MODULES:
        # By attribute, because `import sipblas` alone must reach them all.
        module = attrgetter(name.partition(".")[2])(sipblas) if "." in name else sipblas
        for public in public_names(module):
            lines.update(lines_of(f"{name}.{public}", getattr(module, public)))
    return sorted(lines)


def name_in(line):
    return line.partition("(")[0].partition(" = ")[0]


class Parameter(NamedTuple):
    position: int | None
    keyword: str | None
    default: str | None


def parameters_in(line):
    """The named parameters, and whether there are *args and **kwargs."""
    found = ast.parse(f"def f{line[line.index('(') :]}: pass").body[0].args
    positional = found.posonlyargs + found.args
    defaults = [None] * (len(positional) - len(found.defaults)) + found.defaults + found.kw_defaults
    parameters = [
        Parameter(
            index if each in positional else None,
            None if each in found.posonlyargs else each.arg,
            default and ast.unparse(default),
        )
        for index, (each, default) in enumerate(
            zip(positional + found.kwonlyargs, defaults, strict=True)
        )
    ]
    return parameters, bool(found.vararg), bool(found.kwarg)


def still_holds(released, present):
    """Whether every call that `released` took binds to `present`, and means the same."""
    if "(" not in released or "(" not in present:
        return released == present
    old, had_args, had_kwargs = parameters_in(released)
    new, has_args, has_kwargs = parameters_in(present)

    def succeeds(now, then):
        return all(was is None or was == value for was, value in zip(then, now, strict=True))

    added = [now for now in new if not any(succeeds(now, then) for then in old)]
    return (
        all(any(succeeds(now, then) for now in new) for then in old)
        and all(now.default is not None for now in added)
        and (not had_args or (has_args and all(now.position is None for now in added)))
        and (not had_kwargs or has_kwargs)
    )


def test_every_released_call_still_means_the_same():
    present = {name_in(line): line for line in present_lines()}
    broken = [
        f"released: {line}\n     now: {present.get(name_in(line), 'gone')}"
        for line in RELEASED
        if not still_holds(line, present.get(name_in(line), ""))
    ]
    assert not broken, "These changes break users' code:\n" + "\n".join(broken)


def test_every_public_name_and_parameter_is_listed():
    missing = [line for line in present_lines() if line not in RELEASED]
    assert not missing, f"To release these, add them to {LISTING.name}:\n" + "\n".join(missing)


@pytest.mark.parametrize(
    ("released", "present", "holds"),
    [
        ("f(a, b=1)", "f(a, b=1, c=2, *, d=3)", True),
        ("f(a, /, *, b=1)", "f(x, b=1)", True),
        ("f(*, a=1, b=2)", "f(*, b=2, a=1)", True),
        ("f(a)", "f(a=None)", True),
        ("f(a)", "", False),
        ("f(a)", "f", False),
        ("f(a)", "f(x)", False),
        ("f(a)", "f(a, /)", False),
        ("f(a)", "f(*, a)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(a, b)", "f(b, a)", False),
        ("f(a, b=1)", "f(a)", False),
        ("f(a, b=1)", "f(a, c=2, b=1)", False),
        ("f(a=None)", "f(a)", False),
        ("f(a=1)", "f(a=True)", False),
        ("f(*a)", "f(b=1, *a)", False),
        ("f(*a)", "f()", False),
        ("f(**a)", "f()", False),
        ("T._fields = a, b", "T._fields = a, b, c", False),
    ],
)
def test_which_changes_keep_a_release(released, present, holds):
    assert still_holds(released, present) == holds
