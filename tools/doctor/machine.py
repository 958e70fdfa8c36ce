"""The disk, its encryption, permissions and the clock."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from device.cases import local_time
from device.home import Home
from device.settings import Settings
from device.status import GIGABYTE
from device.store import Store
from tools.doctor.check import Check

FULL_GB = 0.5
EARLIEST = datetime(2026, 1, 1, tzinfo=timezone.utc)  # a box with a flat clock battery starts long before this
CLOCK_TOLERANCE = timedelta(minutes=5)
SET_CLOCK = "Set it with `sudo timedatectl set-time`, and check the clock's battery. Review dates depend on it."
_ENCRYPTED = {"crypt", "ecryptfs", "fuse.gocryptfs"}


def permissions(home: Home) -> Iterator[Check]:
    private = (home.root, home.database, home.settings, home.keys, *home.keys.glob("*"), home.images, home.spool)
    present = [path for path in (*private, home.letters) if os.path.exists(path)]  # noqa: PTH110 (never raises)
    root = shlex.quote(str(home.root))
    if not all(os.access(path, os.R_OK | os.W_OK) for path in present or [_nearest(home.root)]):
        fix = f"Run Retriage as the station's user, or `sudo chown -R $USER {root}`."
        yield Check("permissions", "failed", f"This user cannot write the station's data. {fix}")
    elif exposed := [path.name for path in present if path.stat().st_mode & 0o077]:
        yield Check("permissions", "failed", f"Other users may read {', '.join(exposed)}. Run `chmod -R go= {root}`.")
    else:
        yield Check("permissions", "ok", "The station's data is readable by its owner alone.")


def disk(home: Home) -> Iterator[Check]:
    free = shutil.disk_usage(_nearest(home.root)).free / GIGABYTE
    figures, message = {"free_gb": round(free, 1)}, f"{free:.1f} GB free."
    if free >= max(FULL_GB, Settings.load(home).storage.warn_below_gb):
        yield Check("disk", "ok", message, figures)
    else:
        fix = "Free some space, or lower `keep_images_days` in the settings."
        yield Check("disk", "failed" if free < FULL_GB else "warning", f"{message} {fix}", figures)


def encryption(home: Home) -> Iterator[Check]:
    mount = _words("findmnt", "-nv", "-o", "FSTYPE,SOURCE", "--target", str(_nearest(home.root)))
    layers = _words("lsblk", "-ns", "-o", "TYPE", mount[-1]) if mount and mount[-1].startswith("/dev/") else []
    if _ENCRYPTED & {*mount[:1], *layers}:
        yield Check("encryption", "ok", "The station's data is on an encrypted disk.")
    else:
        found = "is not encrypted" if layers else "cannot be shown to be encrypted"
        fix = "A stolen box would give away its records. Put RETRIAGE_HOME on a LUKS volume."
        yield Check("encryption", "warning", f"The disk {found}. {fix}")


def clock(home: Home) -> Iterator[Check]:
    now = local_time()
    latest = Store(home).value("SELECT max(received) FROM captures") if home.database.exists() else None
    says = f"The clock says {now:%Y-%m-%d %H:%M %Z}"
    if now < EARLIEST:
        yield Check("clock", "failed", f"{says}, before this software was written. {SET_CLOCK}")
    elif latest and (now + CLOCK_TOLERANCE).timestamp() < latest:
        yield Check("clock", "failed", f"{says}, before the last capture was stored. {SET_CLOCK}")
    else:
        yield Check("clock", "ok", f"{says}.")


def _nearest(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _words(*command: str) -> list[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []
