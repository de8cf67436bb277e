"""Builds the Cython modules, and the kernels once for every tier of the target architecture."""

import os
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group

AVX2 = "-mavx2 -mfma -mf16c"
AVX512 = f"{AVX2} -mbmi2 -mavx512f -mavx512dq -mavx512bw -mavx512vl"
# gcc's first scheduling pass hoists loads until the tiles spill.
IN_ORDER = "-fno-schedule-insns"
SVE = f"-march=armv8.2-a+sve+bf16 {IN_ORDER}"

# Architecture -> tier -> its header in kernels/simd and its flags. dispatch.cpp has the checks.
TIERS = {
    "x86_64": {
        "avx2": ("avx2.h", AVX2),
        "avx512": ("avx512.h", AVX512),
        "avx512bf16": ("avx512.h", f"{AVX512} -mavx512bf16"),
    },
    "aarch64": {
        "neon": ("neon.h", f"-march=armv8-a {IN_ORDER}"),
        # FCMLA comes with Armv8.3, but the Kunpeng 920 lacks its RCPC and pointer authentication.
        "neon_fcma": (
            "neon.h",
            f"-march=armv8.3-a+norcpc -mtune=tsv110 -mbranch-protection=bti {IN_ORDER}",
        ),
        "sve256": ("sve.h", f"{SVE} -msve-vector-bits=256"),
        "sve512": ("sve.h", f"{SVE} -msve-vector-bits=512"),
    },
}

# No contraction: only the source says where a product and a sum share one rounding.
# No automatic vectors: they would carry the inner loops' pointers in the tiles' registers.
# No warnings about how vectors are passed: none leaves its tier.
KERNEL_FLAGS = (
    "-std=c++17 -O3 -g0 -Wall -fvisibility=hidden -ffp-contract=off -fno-math-errno "
    "-fno-tree-vectorize -Wno-psabi"
)
KERNEL_HEADERS = sorted(map(str, Path("sipblas/kernels").rglob("*.h")))
LOOP_HEADERS = sorted(map(str, Path("sipblas").rglob("_*.h")))


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        modules = {extension.name: extension for extension in self.extensions}
        modules["sipblas._machine._tiers"].extra_objects = self.compile_tiers()
        modules["sipblas._machine._tiers"].depends += modules[
            "sipblas._machine._tiers"
        ].extra_objects
        if self.has_openmp():
            modules["sipblas._machine._threads"].extra_compile_args += ["-fopenmp"]
            modules["sipblas._machine._threads"].extra_link_args += ["-fopenmp"]
        else:
            self.warn("the compiler has no OpenMP: sipblas will run on one thread")
        super().build_extensions()

    def compile_tiers(self) -> list[str]:
        machine = sysconfig.get_platform().rpartition("-")[2].replace("arm64", "aarch64")
        tiers = {"generic": ("generic.h", ""), **TIERS.get(machine, {})}
        with ThreadPoolExecutor(self.parallel) as pool:
            return list(pool.map(lambda tier: self.compile_tier(tier, *tiers[tier]), tiers))

    def compile_tier(self, tier: str, header: str, flags: str) -> str:
        sources, folder = ["sipblas/kernels/tier.cpp"], f"{self.build_temp}/{tier}"
        [compiled] = self.compiler.object_filenames(sources, output_dir=folder)
        if self.force or newer_group([*sources, *KERNEL_HEADERS, "setup.py"], compiled):
            self.compiler.compile(
                sources,
                output_dir=folder,
                macros=[("SIPBLAS_TIER", tier), ("SIPBLAS_SIMD_HEADER", f'"{header}"')],
                extra_postargs=f"{KERNEL_FLAGS} {flags}".split(),
            )
        return compiled

    def has_openmp(self) -> bool:
        """Compiles and links a probe, without running it, so that cross builds work."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text("#include <omp.h>\nint main() { return omp_get_max_threads(); }\n")
            options = {"output_dir": folder, "extra_postargs": ["-fopenmp"]}
            try:
                objects = self.compiler.compile([str(source)], **options)
                self.compiler.link_executable(objects, "probe", target_lang="c++", **options)
            except (CompileError, LinkError):
                return False
        return True


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    extra_sources = ["sipblas/kernels/dispatch.cpp"] if name == "sipblas._machine._tiers" else []
    return Extension(
        name,
        [str(source), *extra_sources],
        language="c++",
        include_dirs=["sipblas", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=["-std=c++17", "-O2", "-g0"],
        libraries=["dl"] if name == "sipblas.acl._binding" else [],
        depends=[*LOOP_HEADERS, "sipblas/kernels/table.h"],
    )


setup(
    cmdclass={"build_ext": BuildExtensions},
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("sipblas").rglob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
    ),
)
