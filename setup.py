"""Builds the Cython modules, and each family of kernels once for every tier."""

import os
import re
import runpy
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
# An engine's tier adds each family's <engine>.cpp to the kernels of a vector tier, with its flags.
ENGINES = {"avx512bf16": "amx", "sve512": "sme"}

# Cython's loops are a few turns long, so vectors would only slow them.
# It writes a converter for every struct, whether or not one is used.
LOOP_FLAGS = "-std=c++17 -O2 -g0 -fno-plt -fno-tree-vectorize -Wno-unused-function"
# No contraction: only the source says where a product and a sum share one rounding.
# No automatic vectors: they would carry the inner loops' pointers in the tiles' registers.
# No warnings about how vectors are passed: none leaves its tier.
KERNEL_FLAGS = (
    "-std=c++17 -O3 -g0 -Wall -fvisibility=hidden -ffp-contract=off -fno-math-errno "
    "-fno-tree-vectorize -Wno-psabi"
)
KERNELS = Path("sipblas/kernels")
# Each is compiled once for each tier. The longest come first, to keep all cores busy to the end.
UNITS = sorted(
    KERNELS.glob("*/unit.cpp"),
    key=lambda unit: -sum(header.stat().st_size for header in unit.parent.rglob("*.h")),
)
LOOP_HEADERS = [
    str(header)
    for pattern in ("_*.h", "table.h", "types.h")
    for header in Path("sipblas").rglob(pattern)
]


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = os.cpu_count()
        modules = {extension.name: extension for extension in self.extensions}
        self.add_kernels(modules["sipblas._machine._tiers"])
        if self.has_openmp():
            modules["sipblas._machine._threads"].extra_compile_args += ["-fopenmp"]
            modules["sipblas._machine._threads"].extra_link_args += ["-fopenmp"]
        else:
            self.warn("the compiler has no OpenMP: sipblas will run on one thread")
        super().build_extensions()

    def add_kernels(self, module: Extension) -> None:
        machine = sysconfig.get_platform().rpartition("-")[2].replace("arm64", "aarch64")
        tiers = {"generic": ("generic.h", ""), **TIERS.get(machine, {})}
        jobs = [(unit, tier, *tiers[tier]) for unit in UNITS for tier in tiers]
        for tier in ENGINES.keys() & tiers:
            units = sorted(KERNELS.glob(f"*/{ENGINES[tier]}.cpp"))
            jobs += [(unit, tier, *tiers[tier]) for unit in units]
        with ThreadPoolExecutor(self.parallel) as pool:
            module.extra_objects = list(pool.map(lambda job: self.compile_unit(*job), jobs))
        module.depends += module.extra_objects
        module.sources.append(str(KERNELS / "dispatch.cpp"))
        listed = (f"UNIT({tier}, {unit.parent.name}, {unit.stem})" for unit, tier, *_ in jobs)
        module.define_macros.append(("SIPBLAS_UNITS", " ".join(listed)))

    def compile_unit(self, unit: Path, tier: str, header: str, flags: str) -> str:
        folder = f"{self.build_temp}/{tier}"
        [compiled] = self.compiler.object_filenames([str(unit)], output_dir=folder)
        # The compiler lists the headers that it read, so that a family is rebuilt alone.
        listing = Path(compiled).with_suffix(".d")
        sources = re.findall(r"\S+\.(?:h|cpp)", listing.read_text()) if listing.exists() else [""]
        if self.force or newer_group([*sources, "setup.py"], compiled, missing="newer"):
            self.compiler.compile(
                [str(unit)],
                output_dir=folder,
                macros=[
                    ("SIPBLAS_TIER", tier),
                    ("SIPBLAS_TABLE", f"{unit.parent.name}_{unit.stem}"),
                    ("SIPBLAS_SIMD_HEADER", f'"{header}"'),
                ],
                extra_postargs=f"{KERNEL_FLAGS} {flags} -MMD".split(),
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
    return Extension(
        name,
        [str(source)],
        language="c++",
        include_dirs=["sipblas", numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_25_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_1_25_API_VERSION"),  # It is that of NumPy 1.26 too.
        ],
        extra_compile_args=LOOP_FLAGS.split(),
        libraries=["dl"] if name == "sipblas.acl._binding" else [],
        depends=[*LOOP_HEADERS],
    )


# Cython's workers may import this file.
if __name__ == "__main__":
    runpy.run_path("sipblas/_machine/_scipy.py")
    setup(
        cmdclass={"build_ext": BuildExtensions},
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("sipblas").rglob("*.pyx"))],
            build_dir="build/cython",
            nthreads=os.cpu_count(),
            compiler_directives={"language_level": 3, "cdivision": True, "auto_pickle": False},
        ),
    )
