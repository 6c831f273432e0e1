"""Builds every kernel once for each instruction set; `partsmodel._core` picks one at import.

PARTSMODEL_ISA=avx2 builds that set alone (quicker, but not portable).
PARTSMODEL_CHECKED=1 turns bounds checks on.
"""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("partsmodel/_core")
SHARED = "partsmodel._core._cyutility"  # one copy of Cython's memoryview code
CHECKED = os.environ.get("PARTSMODEL_CHECKED") == "1"
GENERATED = Path("build", "checked" if CHECKED else "generated")
GNU = sys.platform != "win32"
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"] * GNU


def instruction_sets() -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {"generic": []}
    if GNU and sysconfig.get_platform().endswith("x86_64"):
        sets["avx2"] = ["-mavx2", "-mfma"]
        sets["avx512"] = sets["avx2"] + [f"-mavx512{name}" for name in ("bw", "dq", "vl", "vnni")]
    only = os.environ.get("PARTSMODEL_ISA")
    return {only: sets[only]} if only else sets


def extensions() -> list[Extension]:
    translated = cythonize(
        [Extension(SHARED, [str(CORE / "_cyutility.c")])]
        + [Extension(f"partsmodel._core.{p.stem}", [str(p)]) for p in sorted(CORE.glob("*.pyx"))],
        build_dir=str(GENERATED),
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    )
    built = []
    for module in translated:
        name = module.name.rpartition(".")[2]
        if name in ("_cyutility", "cpu"):
            built.append(Extension(module.name, module.sources, extra_compile_args=["-g0"] * GNU))
            continue
        for isa, flags in instruction_sets().items():
            # A source of its own for each set keeps the object files apart.
            source = GENERATED / isa / f"{name}.c"
            if not source.exists():
                source.parent.mkdir(parents=True, exist_ok=True)
                source.write_text(f'#include "../{CORE.as_posix()}/{name}.c"\n')
            built.append(
                Extension(
                    f"partsmodel._core.{isa}.{name}",
                    [str(source)],
                    depends=[*module.sources, str(CORE / "simd.h")],
                    include_dirs=[str(CORE)],
                    extra_compile_args=FLAGS + flags,
                )
            )
    return built


class Build(build_ext):
    def run(self) -> None:
        self.parallel = os.cpu_count()
        for isa in instruction_sets():
            (CORE / isa).mkdir(exist_ok=True)
        super().run()


setup(ext_modules=extensions(), cmdclass={"build_ext": Build})
