"""Holds _vendor.h and the statuses to the headers in Huawei's torch-npu wheel."""

import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from sipblas.acl._errors import _NAMES

ROOT = Path(__file__).parent.parent
OURS = (ROOT / "sipblas/acl/_vendor.h").read_text()
THEIRS = ROOT / "build/torch-npu/torch_npu/include"
CONSTANTS = {
    "THREAD_LEVEL": "RT_THREAD_LEVEL",
    "CUBE_CORES": "RT_DEV_RES_CUBE_CORE",
    "VECTOR_CORES": "RT_DEV_RES_VECTOR_CORE",
    "VERSION_BYTES": "PKG_VERSION_MAX_SIZE",
    "FLOAT32": "FLOAT",
    **{name: f"MEMCPY_{name}" for name in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")},
    **{name: name for name in ("MEM_MALLOC_HUGE_FIRST", "HBM_MEM", "FORMAT_ND", "FLOAT16")},
    **{name: name for name in ("COMPLEX64", "COMPLEX32")},
}
# These are SiP's, whose headers are in no wheel.
OF_SIP = {"C2C", "C2R", "R2C", "FORWARD", "INVERSE", "HORIZONTAL", "CONVOLVE_SAME", "OP_N"}
# The vendor's handles are void pointers, like ours, so only an enum has to be made an int.
PLAIN = """
#include <type_traits>
#include <acl/acl.h>
template <class T> using Plain = std::conditional_t<std::is_enum_v<T> && sizeof(T) == 4, int, T>;
template <class R, class... P> vendor::Function<R(Plain<P>...)> declared(R (*)(P...));
"""


def complaints(header: str) -> str:
    checks = [
        f"std::is_same_v<const decltype(declared(::{name})), decltype(vendor::{name})>"
        for name in re.findall(r"C_FUNCTION\(RUNTIME, (\w+)", header)
    ]
    checks += [f"vendor::{ours} == ACL_{theirs}" for ours, theirs in CONSTANTS.items()]
    checks += [f"{code} == ACL_ERROR_{name}" for code, name in _NAMES.items()]
    source = header + PLAIN + "".join(f'static_assert({each}, "{each}");\n' for each in checks)
    includes = [f"-I{folder}" for folder in (THEIRS, sysconfig.get_path("include"))]
    command = ["c++", "-std=c++17", "-fsyntax-only", "-w", *includes, "-xc++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def test_every_prototype_constant_and_status_of_the_runtime() -> None:
    lines = "".join(re.findall(r"(?m)^constexpr int (.*)", OURS))
    assert set(re.findall(r"(\w+) =", lines)) == CONSTANTS.keys() | OF_SIP
    assert complaints(OURS) == ""


@pytest.mark.parametrize(
    ("right", "wrong", "name"),
    [
        ("int(void **, size_t, int policy)", "int(void **, int, int)", "aclrtMalloc"),
        ("COMPLEX32 = 33", "COMPLEX32 = 32", "COMPLEX32"),
    ],
)
def test_a_mistake_would_show(right: str, wrong: str, name: str) -> None:
    assert re.search(f"assertion failed.*{name}", complaints(OURS.replace(right, wrong)))
