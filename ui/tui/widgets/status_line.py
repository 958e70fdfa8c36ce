"""Camera, backend, link, queue and disk, in one line of 80 columns."""

from datetime import date

from textual.content import Content

from device.status import GIGABYTE, Status
from ui.tui.desk import Health
from ui.tui.widgets.text import Text

_Part = tuple[str, bool]
"""Its words, and whether it is a fault."""


class StatusLine(Text):
    def show_health(self, health: Health, today: date) -> None:
        status = health.status
        parts = [
            _camera(status),
            _backend(status),
            _link(health, today),
            (f"{status.queued} queued", False),
            (f"{status.disk_free / GIGABYTE:.0f} GB free", bool(status.disk_warning)),
        ]
        styled = (Content.styled(text, "bold $text-error" if fault else "") for text, fault in parts)
        self.show(Content.styled(" │ ", "dim").join(styled))


def _camera(status: Status) -> _Part:
    conditions = {camera.condition for camera in status.activity.cameras}
    worst = next((one for one in ("down", "warning", "receiving", "starting", "ready") if one in conditions), "off")
    return ("Camera DOWN", True) if worst == "down" else (f"Camera {worst}", worst == "warning")


def _backend(status: Status) -> _Part:
    activity = status.activity
    if not status.running:
        return "NOT GRADING", True
    if activity.progress and activity.progress[1] > 1:
        return "slice {} of {}".format(*activity.progress), False
    return activity.backend or "loading models", False


def _link(health: Health, today: date) -> _Part:
    if (link := health.link) is None:
        return "No centre", False
    last = link.last_sync and link.last_sync.astimezone(health.zone)
    synced = "not synced" if not last else f"synced {last:%H:%M}" if last.date() == today else f"synced {last:%d %b}"
    return f"{'STUCK' if link.stuck else 'Online' if link.online else 'Offline'}, {synced}", link.stuck
