"""What this machine's processor is."""

import os
import platform
from contextlib import suppress
from pathlib import Path


def processor_name() -> str:
    """A Jetson names its board in the device tree; x86 names its processor in cpuinfo."""
    with suppress(OSError):
        return Path("/proc/device-tree/model").read_text().strip("\0")
    return _cpuinfo("model name") or platform.processor()


def has_vnni() -> bool:
    """Whether an x86 processor sums INT8 products in 32 bits. Without VNNI they can saturate at 16."""
    return "vnni" in _cpuinfo("flags") and os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2"


def _cpuinfo(key: str) -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")
    return ""
