"""The clock that tells whose visit a capture began in. Nobody can set it, and every process reads the same."""

import time
from functools import cache
from pathlib import Path

UNKNOWN = 0.0
"""Before every visit."""


def now() -> float:
    """Seconds since the computer started, with any that it slept."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def dumps(moment: float) -> str:
    """For keeping on disk, where it may outlast this boot."""
    return f"{_boot()}_{moment!r}"


def loads(text: str) -> float:
    """A moment of another boot came before all of this one's."""
    boot, _, moment = text.partition("_")
    return float(moment) if boot == _boot() else UNKNOWN


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
