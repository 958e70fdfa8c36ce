"""How the station is doing, for the status line and `retriage status`."""

import shutil
from dataclasses import dataclass

from device.clinic import Clinic
from device.lock import is_running
from device.settings import Storage
from models.reliability import Frozen

GIGABYTE = 10**9


class Route(Frozen):
    route: str
    condition: str
    """`starting`, `ready`, `receiving` or `down`."""
    detail: str = ""


class Activity(Frozen):
    """What the station process last wrote about itself."""

    backend: str | None = None
    """None until the models are loaded."""
    bundle: str | None = None
    cameras: tuple[Route, ...] = ()
    progress: tuple[int, int] | None = None
    """Slices done and in all, while a capture is being graded."""
    notices: tuple[str, ...] = ()
    problem: str | None = None
    """Why nothing is being graded."""


@dataclass(frozen=True)
class Status:
    running: bool
    activity: Activity
    """Of a station that has stopped, only its `problem` is kept."""
    waiting: int
    """Files received and not yet graded."""
    queued: int
    set_aside: int
    disk_free: int
    disk_warning: str | None


def status(clinic: Clinic, storage: Storage) -> Status:
    store, running = clinic.store, is_running(clinic.home)
    activity = Activity.model_validate(store.state.get("activity", {}))
    free = shutil.disk_usage(clinic.home.root).free
    warning = f"Only {free / GIGABYTE:.1f} GB of disk is left. Free some space, or keep images for fewer days."
    return Status(
        running=running,
        activity=activity if running else Activity(problem=activity.problem),
        waiting=store.value("SELECT count(*) FROM arrivals"),
        queued=clinic.outbox.queued(),
        set_aside=clinic.outbox.set_aside(),
        disk_free=free,
        disk_warning=warning if free < storage.warn_below_gb * GIGABYTE else None,
    )


def totals(clinic: Clinic) -> dict[str, int]:
    """Captures stored, in all and by status."""
    counts = dict(map(tuple, clinic.store.rows("SELECT status, count(*) FROM captures GROUP BY status")))
    return {"captures": sum(counts.values()), "graded": 0, "ungradable": 0, "unreadable": 0, **counts}
