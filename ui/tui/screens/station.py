"""All that the status line has no room for."""

from collections.abc import Iterator

from device import wording
from device.status import GIGABYTE
from ui.tui.desk import Health
from ui.tui.screens.reader import Reader


class StationState(Reader):
    def __init__(self, health: Health) -> None:
        super().__init__("The station", (f"{name:<11}{value}" for name, value in _facts(health) if value))


def _facts(health: Health) -> Iterator[tuple[str, object]]:
    status, link = health.status, health.link
    activity = status.activity
    yield "Grading", f"running, with {status.waiting} files waiting" if status.running else "NOT RUNNING"
    yield "Problem", activity.problem
    yield "Backend", activity.backend
    yield "Models", activity.bundle
    yield from (("Notice", notice) for notice in activity.notices)
    yield from (("Camera", f"{camera.route}, {camera.condition}. {camera.detail}") for camera in activity.cameras)
    yield "Centre", f"{link.url or 'by file'}, as {link.site}" if link else "not enrolled"
    if link:
        last = link.last_sync and link.last_sync.astimezone(health.zone)
        yield "Link", "online" if link.online else f"offline. {link.problem or ''}"
        yield "Last sync", f"{wording.day(last)} {last:%H:%M}" if last else "never"
    yield "Queue", f"{status.queued} to send, {status.set_aside} set aside"
    yield "Disk", f"{status.disk_free / GIGABYTE:.1f} GB free"
