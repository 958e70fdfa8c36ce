"""Run every check, whatever the others find."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from device import files
from device.errors import DeviceError
from device.home import Home
from firmware_bridge.errors import BridgeError
from models.errors import ModelError
from models.runtimes.processor import processor_name
from sync.errors import SyncError
from tools.doctor import grading, machine, station
from tools.doctor.check import Check

Checker = Callable[[Home], Iterator[Check]]

# Permissions come first, because opening the store tightens them.
CHECKS: tuple[Checker, ...] = (
    *(machine.permissions, station.settings, grading.bundle, grading.table, grading.backends, station.cameras),
    *(station.database, machine.disk, machine.encryption, machine.clock, station.server),
)


def examine(home: Home, progress: Callable[[int, int], None] = lambda done, total: None) -> list[Check]:
    found: list[Check] = []
    for done, checker in enumerate(CHECKS):
        progress(done, len(CHECKS))
        for check in run(checker, home):
            first = next((one.name for one in found if one.status == "failed" and one.message == check.message), None)
            found.append(Check(check.name, "warning", f"Not checked. Fix {first} first.") if first else check)
    return found


def run(checker: Checker, home: Home) -> Iterator[Check]:
    try:
        yield from checker(home)
    except (BridgeError, DeviceError, ModelError, SyncError) as error:
        yield Check(checker.__name__, "failed", str(error))
    except Exception as error:  # its text could quote a record, so only its kind is kept
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        fix = "Fix any other failure first, then send the file from `retriage doctor --support FILE` to your support."
        yield Check(checker.__name__, "failed", f"This check broke off ({cause}). {fix}")


def as_dict(checks: Sequence[Check]) -> dict[str, object]:
    return {"ok": all(check.status != "failed" for check in checks), "checks": [asdict(check) for check in checks]}


def write_support(checks: Sequence[Check], path: Path) -> None:
    """Built from the checks and the software's versions alone: no record, image, log or setting is read for it."""
    machine = {"system": platform.platform(), "processor": processor_name(), "python": platform.python_version()}
    packages = dict(sorted((package.name, package.version) for package in metadata.distributions()))
    files.write(path, json.dumps({**as_dict(checks), **machine, "packages": packages}, indent=1).encode())
