"""Makes glibc give back what a picture needed. Other C libraries have no such calls."""

import ctypes
import platform

M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """Before threads start. Each would get a heap of its own, and `release` cannot shrink those from the top."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def release() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
