"""Compiling loops with Numba, with an on-disk cache where one is writable."""

from collections.abc import Callable

from numba import njit


def jit_compile[**Parameters, Result](
    loop: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Compile on the first call, to run without the GIL.

    Loops get their arrays from the caller: allocating in Numba doubles the time to compile.
    """
    options = {"nogil": True, "fastmath": True, "no_cfunc_wrapper": True}
    try:
        return njit(loop, cache=True, **options)
    except RuntimeError:  # neither the install nor the user's cache directory can be written
        return njit(loop, **options)
