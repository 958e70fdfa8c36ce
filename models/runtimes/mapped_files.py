"""Drops from resident memory the files that a runtime maps, copies from, and then hardly reads again."""

import ctypes
import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_one_at_a_time = threading.Lock()


@contextmanager
def released(folder: Path) -> Iterator[None]:
    """The files in `folder` that the block leaves mapped. They stay mapped, so a page that is needed comes back.

    Keep what maps them alive past the block: the same call would zero other memory that took over the address.
    """
    with _one_at_a_time:
        before = _read_only_spans(folder)
        yield
        for start, end in _read_only_spans(folder) - before:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def _read_only_spans(folder: Path) -> set[tuple[int, int]]:
    spans, inside = set(), os.fsencode(folder.resolve()) + b"/"
    with suppress(OSError):  # only Linux lists them
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights, *_, name = line.split(maxsplit=5)
            if name.startswith(inside) and b"w" not in rights:
                start, end = span.split(b"-")
                spans.add((int(start, 16), int(end, 16)))
    return spans
