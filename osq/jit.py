"""How osq compiles its loops. Never with fastmath: results must not depend on the processor."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        return cast(Function, numba.njit(nogil=True, error_model="numpy", **options)(function))

    return decorate


#: A function called from Python, cached on disk, that may allocate arrays.
compiled = _compiler(cache=True)
#: The same for one that allocates nothing, and so runs without reference counting.
kernel = _compiler(cache=True, _nrt=False)
#: A small allocation-free function that is folded into its compiled callers.
inlined = _compiler(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
