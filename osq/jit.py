"""How osq compiles its loops. Never with fastmath: results must not depend on the processor."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
#: In compiled code: widens a number to 64 bits, and truncates a float, which must be in range.
as_int = cast(Callable[[Any], int], np.int64)
# Where the code and tables live that other packages compile into their own loops.
_SHARED = "lanes.py", "entropy/range_coder.py", "entropy/integers.py", "entropy/logits.py"


@cache
def _source_stamp(package: str) -> str:
    """Changes with any source that the package's compiled code may hold."""
    root = Path(__file__).parent
    files = [file for pattern in (f"{package}/**/*.py", *_SHARED) for file in root.glob(pattern)]
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        if options.get("cache") and function.__module__.startswith("osq."):
            # Numba would notice a change to the function's own file only, and so run stale code
            # after an upgrade. It names cached code after the function.
            function.__qualname__ += "_" + _source_stamp(function.__module__.split(".")[1])
        return cast(Function, numba.njit(nogil=True, error_model="numpy", **options)(function))

    return decorate


#: A function called from Python, cached on disk, that may allocate arrays.
compiled = _compiler(cache=True)
#: The same for one that allocates nothing, and so runs without reference counting.
kernel = _compiler(cache=True, _nrt=False)
#: A small allocation-free function that is folded into its compiled callers.
inlined = _compiler(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
