"""Imports go only downwards, as docs/architecture.md says."""

import re

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "sipblas"
# What each part may import, besides itself and the kernels' declarations.
BELOW = {
    "_machine": "",
    "_call": "_machine",
    "_gemm": "_machine _call",
    "_core": "_machine _call",
    "_elementwise": "_machine _call _core",
    "_products": "_machine _call",
    "_linalg": "_machine _call _products",
    "blas": "_machine _call _elementwise _products",
    "fft": "_machine _call",
    "_array": "_call _elementwise _products _linalg fft",
    "signal": "_machine _call _core _elementwise _products fft",
    "_models": "_call",
    "_blocks": "_machine _call _gemm _models",
    "_dropin": "_call _models _blocks",
    "_aten": "_call _products _linalg fft _dropin",
    "torch": "_aten",
    "_run": "_machine _blocks _dropin torch fft acl",
    "opm": "_models _blocks _dropin",
    "trunk": "_blocks _dropin",
    "acl": "_machine _call _elementwise _products fft signal",
}


@pytest.mark.skipif(not PACKAGE.exists(), reason="needs the source")
def test_each_part_imports_only_what_is_below_it():
    imported = {}
    for path in PACKAGE.rglob("*.p[yx]*"):
        part = path.relative_to(PACKAGE).parts[0].partition(".")[0]
        if path.suffix != ".pyc" and part not in ("kernels", "__init__", "__main__"):
            found = re.findall(
                r"(?m)^ *(?:from|c?import) sipblas(?:\.| import )(\w+)", path.read_text()
            )
            imported.setdefault(part, set()).update(found)
    extra = {part: imported[part] - {part, "kernels", *BELOW[part].split()} for part in imported}
    assert extra == {part: set() for part in BELOW}
