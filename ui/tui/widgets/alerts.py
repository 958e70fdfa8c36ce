"""What needs someone's attention and would otherwise be out of sight."""

from collections.abc import Iterator

from textual.content import Content

from device import wording
from ui.tui.desk import Board, Health
from ui.tui.widgets.text import Text


class Alerts(Text):
    def show_alerts(self, board: Board, health: Health, failure: str | None, hint: str) -> None:
        faults = [Content.styled(f"! {fault}", "bold $text-error") for fault in (failure, *_faults(health)) if fault]
        chores = " · ".join(_chores(board))
        self.show_lines([*faults, chores and Content.styled(f"• {chores}", "$text-warning"), hint])


def _faults(health: Health) -> Iterator[str | None]:
    activity = health.status.activity
    yield from dict.fromkeys((activity.problem, health.table_problem, health.status.disk_warning))
    yield from (f"Camera: {camera.detail}" for camera in activity.cameras if camera.condition in ("down", "warning"))
    if health.link and health.link.stuck:
        yield f"Sync: {health.link.problem}"
    if health.status.set_aside:
        yield f"The centre does not have {wording.count(health.status.set_aside, 'record')}. Run: retriage sync --retry"
    if not health.settings.camera.model_dump(exclude_none=True):
        yield "No camera is set up. Press Ctrl+P and type: camera"
    if not health.signed:
        yield "No clinician has signed off the referral table. Press Ctrl+P and type: sign"


def _chores(board: Board) -> Iterator[str]:
    counts, current = board.counts, board.current
    if current and current.offered and (board.view.tab != "visit" or board.shown is not current):
        yield "New capture to confirm: press Esc"
    if counts.tray:
        yield f"Tray: {counts.tray} with no patient"
    if counts.new_verdicts:
        yield f"Reviews: {counts.new_verdicts} newly answered"
    if counts.overdue:
        yield f"Reviews: {counts.overdue} overdue"
