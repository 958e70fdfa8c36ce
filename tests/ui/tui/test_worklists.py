"""The lists, and what is done from them."""

import csv

import pytest

from device.backup import restore
from device.clinic import Clinic
from device.home import Home
from tests.clinic_day import DOUBTFUL, WET_AMD

pytestmark = pytest.mark.usefixtures("running")


async def test_the_cursor_keeps_its_patient_when_rows_change_places(day, terminal):
    for number in range(30):
        day.clinic.visits.close(day.clinic.visits.open(f"N{number}").id)
    async with terminal() as screen:
        await screen.press("right")
        await screen.back()
        await screen.press("pagedown", "pagedown", "pagedown")
        assert "N0 " in next(line for line in screen.text.splitlines() if line.startswith(">"))
        day.screened("U", WET_AMD)
        await screen.back()
        await screen.press("enter")
        await screen.sees("[Visit]", "N0  FINISHED")


async def test_search_shows_an_old_visit_without_opening_it(day, terminal):
    day.screened("OLD", WET_AMD, name="Zoë Müller")
    day.clock.advance(days=400)
    async with terminal() as screen:
        await screen.open_visit("NOW")
        await screen.press("ctrl+f")
        await screen.type("MÜLL")
        await screen.until(lambda: screen.app.main.board.view.query == "MÜLL")
        await screen.press("enter")
        await screen.sees("FINISHED, 2 Mar 2026", "The open visit is NOW")
        day.capture()
        await screen.sees("New capture to confirm")
        await screen.press("f5", "escape")
        await screen.sees("Is this NOW?")
        await screen.press("ctrl+f")
        await screen.type("old")
        await screen.until(lambda: screen.app.main.board.view.query == "old")
        await screen.press("ctrl+o")
        await screen.sees("Ask whether", "Zoë Müller")
    assert [len(visit.captures) for visit in day.clinic.worklist.of_patient("OLD")] == [0, 2]


async def test_a_verdict_is_announced_until_it_is_read(day, terminal):
    visit = day.screened("A", DOUBTFUL, consent=True)
    async with terminal() as screen:
        await screen.press("tab", "tab")
        await screen.sees("waiting, due")
        day.answer(visit, "urgent")
        await screen.sees("1 newly answered", "answered: NEW")
        await screen.press("enter")
        await screen.sees("URGENT", "Specialist: Reviewer")
        await screen.until(lambda: not screen.shows("newly answered"))


async def test_a_referral_gets_its_letter_and_outcome(day, terminal, tmp_path, monkeypatch):
    day.screened("A", WET_AMD)
    printer = tmp_path / "lp"
    monkeypatch.setenv("PATH", str(tmp_path))
    async with terminal() as screen:
        await screen.press("right", "right", "right")
        await screen.sees("NOT TOLD")
        await screen.press("f4")
        await screen.sees("They are ready")
        await screen.press("f4")
        await screen.sees("No printer")
        await screen.type(str(tmp_path), "enter")
        await screen.back()
        printer.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/printed\n')
        printer.chmod(0o700)
        await screen.press("f4")
        await screen.sees("They are ready")
        await screen.press("f4")
        await screen.back()
        await screen.press("f9")
        await screen.sees("Attended")
        await screen.press("down", "down", "enter")
        await screen.sees(" attended")
    assert [path.read_bytes()[:4] for path in tmp_path.glob("*.pdf")] == [b"%PDF"] * 2
    assert (tmp_path / "printed").read_text().count(".pdf") == 2


async def test_export_backup_and_erasure_from_the_palette(day, terminal, tmp_path):
    day.screened("A", WET_AMD)
    async with terminal() as screen:
        await screen.command("export")
        await screen.press("down")
        await screen.type(str(tmp_path / "day.csv"), "enter")
        await screen.back()
        await screen.command("back up")
        for text in (str(tmp_path / "backup"), "a long passphrase", "a long passphrase"):
            await screen.type(text, "enter")
        await screen.back()
        await screen.press("right")
        await screen.back()
        await screen.command("erase")
        await screen.type("The operator", "enter")
        await screen.type("B", "enter")
        await screen.sees("not this patient's id")
        await screen.press("backspace")
        await screen.type("a", "enter")
        await screen.sees("Nobody has been screened")
    with (tmp_path / "day.csv").open(encoding="utf-8-sig") as file:
        assert [row["urgency"] for row in csv.DictReader(file)] == ["urgent"]
    restore(elsewhere := Home(tmp_path / "elsewhere"), tmp_path / "backup", "a long passphrase")
    assert Clinic(elsewhere).worklist.of_patient("A")


async def test_a_recall_is_listed_on_later_days_until_its_outcome_is_recorded(day, terminal):
    day.clinic.visits.close(day.clinic.visits.open("LEFT-EARLY").id)
    day.clock.advance(days=3)
    async with terminal() as screen:
        await screen.press("right", "right", "right")
        await screen.sees("[Referrals 1]", "LEFT-EARLY", "RECALL")
        await screen.press("f9")
        await screen.sees("Recall of LEFT-EARLY")
        await screen.press("down", "enter")
        await screen.sees("[Referrals]", "told")


async def test_a_record_that_the_centre_refused_is_shown(day, terminal):
    day.screened("U", WET_AMD)
    day.clinic.outbox.reject(day.clinic.outbox.pending()[0].id, "the centre cannot read it")
    async with terminal() as screen:
        await screen.sees("The centre does not have 1 record")
