"""A worklist. It draws only the rows in sight, so a key is answered as fast with 100 visits as with one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from device import wording
from device.urgency import LEVELS
from device.visit import DOUBTS, Visit
from ui.tui.desk import Tab
from ui.tui.widgets.banner import mark


@dataclass(frozen=True)
class Column:
    title: str
    width: int
    """At 80 columns."""
    text: Callable[[Visit, date], str]
    stretch: int = 0
    """Its share of any more room."""


def _urgency(visit: Visit, _: date) -> str:
    assessment = visit.assessment
    return f"{mark(assessment):<3} {assessment.headline.partition(',')[0]}"


def _state(visit: Visit, _: date) -> str:
    assessment = visit.assessment
    states = {
        "open": visit.is_open,
        "new verdict": visit.new_verdict,
        "letter void": visit.letter_void,
        "incomplete": bool(assessment.todo) and not visit.is_open,
        f"review {assessment.review}": assessment.review in ("waiting", "overdue"),
    }
    return "; ".join([*(state for state, holds in states.items() if holds), *assessment.reasons])


def _review(visit: Visit, _: date) -> str:
    assessment = visit.assessment
    if assessment.review_due:
        return f"{'OVERDUE since' if assessment.review == 'overdue' else 'waiting, due'} {assessment.review_due:%d %b}"
    return "answered: NEW" if visit.new_verdict else "answered"


def _outcome(visit: Visit, _: date) -> str:
    return visit.handling.outcome or ("RECALL" if visit.recall else "NOT TOLD")


def _stray(visit: Visit, _: date) -> str:
    capture = visit.captures[0]
    return wording.kind_of(capture.result) + (f", {wording.eye_of(capture)}" if capture.eye else "")


def _doubt(visit: Visit, _: date) -> str:
    capture = visit.captures[0]
    return f"Camera's id: {capture.claimed_id}" if capture.claimed_id else DOUBTS[capture.doubt or "no_id"]


_URGENCY = Column("Urgency", 17, _urgency)
_WHEN = Column("When", 9, lambda visit, today: f"{visit.opened_at:{'%H:%M' if visit.day == today else '%d %b %y'}}")
_PATIENT = Column("Patient", 24, lambda visit, _: wording.who(visit.intake) if visit.intake else "unassigned", 1)
_STATE = Column("Notes", 23, _state, 3)
COLUMNS: dict[Tab, tuple[Column, ...]] = {
    "today": (_URGENCY, _WHEN, _PATIENT, _STATE),
    "search": (_URGENCY, _WHEN, _PATIENT, _STATE),
    "reviews": (_URGENCY, _WHEN, _PATIENT, Column("Review", 23, _review, 1)),
    "referrals": (
        *(_URGENCY, _WHEN, _PATIENT),
        Column("Outcome", 8, _outcome),
        Column("Contact", 14, lambda visit, _: visit.intake.contact if visit.intake else "", 2),
    ),
    "tray": (_URGENCY, _WHEN, Column("Capture", 19, _stray, 1), Column("Why it is here", 29, _doubt, 2)),
}
_EMPTY = {
    "today": "Nobody has been screened today.",
    "reviews": "No visit is waiting for a specialist.",
    "referrals": "Nobody has been referred.",
    "tray": "Every capture has its patient.",
    "search": "No id or name matches.",
}


class VisitList(ScrollView, can_focus=False):
    COMPONENT_CLASSES = {"list--header", "list--cursor", *(f"list--{level}" for level in (*LEVELS, "open"))}  # noqa: RUF012

    class Clicked(Message):
        pass

    def __init__(self) -> None:
        super().__init__(id="list")
        self._tab: Tab = "today"
        self._today = date.min
        self._rows: Sequence[Visit] = ()
        self._cursor = 0

    @property
    def highlighted(self) -> Visit | None:
        return self._rows[self._cursor] if self._rows else None

    def show(self, tab: Tab, rows: Sequence[Visit], today: date, keep_place: bool) -> None:
        """The cursor stays with its patient when rows change places."""
        held = self.highlighted.id if keep_place and self.highlighted else None
        self._tab, self._rows, self._today = tab, rows, today
        self._cursor = next((index for index, visit in enumerate(rows) if visit.id == held), 0)
        self.virtual_size = Size(0, len(rows) + 1)
        self.move(0)

    def move(self, rows: int) -> None:
        self._cursor = max(0, min(self._cursor + rows, len(self._rows) - 1))
        # Two rows high, so that it clears the header.
        self.scroll_to_region(Region(0, self._cursor, 1, 2), animate=False, immediate=True)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        if event.y and (row := event.y - 1 + self.scroll_offset.y) < len(self._rows):
            self.move(row - self._cursor)
            self.post_message(self.Clicked())

    def render_line(self, y: int) -> Strip:
        index, columns = y - 1 + self.scroll_offset.y, COLUMNS[self._tab]
        style = lead = self.rich_style
        if y == 0:
            cells = self._fit("  ", [column.title for column in columns])
            style = lead = self.get_component_rich_style("list--header")
        elif index < len(self._rows):
            visit, here = self._rows[index], index == self._cursor
            cells = self._fit("> " if here else "  ", [column.text(visit, self._today) for column in columns])
            lead = self.get_component_rich_style(f"list--{visit.assessment.urgency or 'open'}")
            if here:
                style = lead = self.get_component_rich_style("list--cursor")
        else:
            cells = [f"  {_EMPTY[self._tab]}" if y == 2 and not self._rows else ""]
        strip = Strip([Segment(cells[0], lead), Segment("".join(cells[1:]), style)])
        return strip.adjust_cell_length(self.size.width, style)

    def _fit(self, gutter: str, texts: Sequence[str]) -> list[str]:
        columns = COLUMNS[self._tab]
        share = max(0, self.size.width - 80) / sum(column.stretch for column in columns)
        cells = []
        for column, text in zip(columns, texts, strict=True):
            width = column.width + int(column.stretch * share)
            cells.append(
                set_cell_size(text, width + 1) if cell_len(text) <= width else f"{set_cell_size(text, width - 1)}… "
            )
        return [gutter + cells[0], *cells[1:]]
