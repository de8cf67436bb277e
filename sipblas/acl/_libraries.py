"""Finds the vendor's libraries: by the loader's own search, then where set_env.sh says they are."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from sipblas.acl import _binding
from sipblas.acl._errors import AclError

_CANN = "ASCEND_HOME_PATH", "lib64"
_SIP = "ASDSIP_HOME_PATH", "lib"
_ADVICE = (
    "sipblas.acl needs an Ascend NPU with CANN 9 and its signal-processing library, SiP. "
    "Install them, and before Python starts source both scripts, by default\n"
    "  source /usr/local/Ascend/cann/set_env.sh\n"
    "  source /usr/local/Ascend/nnal/asdsip/set_env.sh    # or /usr/local/Ascend/asdsip/set_env.sh"
)


def load() -> None:
    _open(_binding.RUNTIME, _CANN, "libacl_rt.so", "libascendcl.so")
    _open(_binding.TENSORS, _CANN, "libnnopbase.so")
    try:
        _open(_binding.SIP, None, "libasdsip.so")
    except AclError:
        # SiP has no run path, so it finds only those of its dependencies that are open already.
        for path in _within(_CANN, "libascendcl.so", "libopapi.so") + _within(
            _SIP, "libmki.so", "libasdsip_host.so", "libasdsip_core.so"
        ):
            with suppress(OSError):
                _binding.open_library(path)
        _open(_binding.SIP, _SIP, "libasdsip.so")
    if not os.environ.get(_CANN[0]):
        raise AclError(f"{_CANN[0]} is not set, and without it SiP loads no kernel.\n{_ADVICE}")


@cache
def sip_release() -> tuple[int, ...]:
    """The earliest release that the open SiP may be. No function gives it."""
    # The beta of 9.1 calls itself 9.1.0, but lacks this table and the later fixes for the 950.
    if _binding.defining_file(_binding.SIP, b"_ZN6AsdSip20RADIX_ARCH35_C2C_MIXE"):
        return 9, 1
    home = Path(_binding.defining_file(_binding.SIP, b"asdFftCreate")).resolve().parent.parent
    with suppress(OSError):
        named = tuple(map(int, re.findall(rb"\d+", (home / "version.info").read_bytes())[:2]))
        return (9, 0) if named == (9, 1) else named
    return ()


def _within(home: tuple[str, str], *names: str) -> list[Path]:
    variable, folder = home
    root = os.environ.get(variable)
    return [Path(root, folder, name) for name in names] if root else []


def _open(library: int, home: tuple[str, str] | None, *names: str) -> None:
    reasons = []
    candidates: list[str | Path] = [*names, *(_within(home, *names) if home else ())]
    for candidate in candidates:
        try:
            return _binding.open_library(candidate, library)
        except OSError as error:
            reasons.append(f"  {error}\n")
    raise AclError(f"{names[0]} cannot be loaded:\n{''.join(reasons)}{_ADVICE}")
