"""The examples in the docstrings and in the README."""

import doctest

import numpy as np
import pytest

import sipblas
from tests.support import ROOT, needs_halves, public_names

pytestmark = needs_halves


@pytest.mark.parametrize(
    "module",
    [sipblas, sipblas.blas, sipblas.fft, sipblas.signal, sipblas.opm, sipblas.trunk],
    ids=lambda module: module.__name__,
)
def test_docstring_examples(module):
    runner = doctest.DocTestRunner()
    for name in public_names(module):
        text = getattr(module, name).__doc__
        if getattr(getattr(module, name), "__module__", "").startswith("sipblas"):
            names = {"np": np, "sipblas": sipblas}
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0


def test_readme_example():
    failed, attempted = doctest.testfile(str(ROOT / "README.md"), module_relative=False)
    assert attempted > 0
    assert failed == 0
