"""A clinician reads the referral table and signs it off."""

from collections.abc import Iterator
from itertools import groupby

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content

from device import triage, wording
from device.errors import DeviceError
from device.urgency import ACTIONS
from ui.tui.screens.settings.step import Step
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text

_PURPOSE = (
    "It decides how urgent each finding is, so the responsible clinician must agree with it. "
    "`retriage table --help` says how to change it."
)


class TableStep(Step):
    NAME = "The referral table"
    KEYS = (("↑↓", "Read"), ("Enter", "Sign off"), ("Esc", "Cancel"))

    def body(self) -> ComposeResult:
        table = self.desk.clinic.table()
        signed = f" Signed off by {table.signed.by} on {wording.day(table.signed.on)}." if table.signed else ""
        yield Text(f"{_PURPOSE}{signed}")
        with VerticalScroll(id="rules", can_focus=False):
            yield Text(Content("\n").join(_lines(table)))
        yield Field("Clinician's name", Box(id="clinician", required=True))

    def press(self, key: str) -> None:
        if key == "enter":
            super().press(key)
        else:
            self.query_one("#rules").scroll_relative(y=6 if key == "down" else -6, animate=False)

    def save(self) -> None:
        clinic = self.desk.clinic
        if clinic.table.problem:  # signing would cover edits that are not on this screen
            raise DeviceError(clinic.table.problem)
        triage.sign(clinic.home, self.typed("clinician"), clinic.cases.now().date())


def _lines(table: triage.Table) -> Iterator[Content]:
    for urgency, rows in groupby(table.rows(), key=lambda row: row[1]):
        yield Content.styled(f"{urgency.upper()}: {ACTIONS[urgency]}", "bold")
        yield from (Content.assemble(f"- {what}. ", (basis, "$foreground-muted")) for what, _, basis in rows)
