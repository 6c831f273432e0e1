"""Cython kernels: arrays in, arrays out, no GIL, no I/O, and no checks on their arguments.

Each kernel is compiled once for every instruction set, into a folder named after the set. The best
folder that this processor can run joins the package's search path. PARTSMODEL_ISA picks another.
"""

import os

from partsmodel._core.cpu import instruction_sets

AVAILABLE = [isa for isa in instruction_sets() if os.path.isdir(os.path.join(__path__[0], isa))]
ISA = os.environ.get("PARTSMODEL_ISA") or AVAILABLE[-1]
if ISA not in AVAILABLE:
    raise ImportError(f"PARTSMODEL_ISA is {ISA!r}, but only these run here: {', '.join(AVAILABLE)}")
__path__.append(os.path.join(__path__[0], ISA))
