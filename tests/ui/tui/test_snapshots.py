"""Every screen as plain text, which also shows that none needs colour. Renew with `pytest --snapshot-update`."""

import pytest

from tests.clinic_day import BLURRED, DOUBTFUL, OCCLUSION, PHOTO, VOLUME, WET_AMD

pytestmark = [
    pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=["80x24", "140x40"]),
    pytest.mark.usefixtures("running"),
]


async def test_first_run(day, terminal, snapshot, size, monkeypatch):
    day.clinic.home.settings.unlink()
    day.clinic.home.table.unlink()
    async with terminal(size) as screen:
        await screen.sees("1 of 4")
        assert await screen.still() == snapshot(name="site")
        for text in ("Hill Clinic", "District Eye Hospital", "555 0100"):
            await screen.type(text, "enter")
        await screen.sees("2 of 4", "EMERGENCY")
        assert await screen.still() == snapshot(name="table")
        await screen.type("The clinician", "enter")
        await screen.sees("3 of 4")
        await screen.press("right")
        await screen.sees("AE title")
        assert await screen.still() == snapshot(name="camera")


async def test_a_visit(day, terminal, snapshot, size):
    day.screened("P-7", WET_AMD, name="Test Patient", birth_year=1958, contact="555 0142")
    day.clock.advance(days=200)
    async with terminal(size) as screen:
        await screen.sees("No visit is open")
        assert await screen.still() == snapshot(name="idle")
        await screen.type("P-7", "enter")
        await screen.sees("Ask whether")
        await screen.press("f8")
        assert await screen.still() == snapshot(name="details")
        await screen.press("enter")
        day.capture(BLURRED, "R", "P-7")
        await screen.sees("RETAKE")
        await screen.back()
        assert await screen.still() == snapshot(name="retake")
        day.capture(VOLUME)
        await screen.sees("F5 Right eye")
        assert await screen.still() == snapshot(name="confirm")
        await screen.press("f5")
        await screen.back()
        day.capture(DOUBTFUL, "L", "P-7")
        await screen.sees("Could also be")
        assert await screen.still() == snapshot(name="result")
        await screen.press("f3")
        await screen.sees("Slice 4 of 5")
        await screen.type("l")
        await screen.sees("2 Mar 2026")
        assert await screen.still() == snapshot(name="pictures")
        await screen.press("escape", "f8")
        await screen.sees("Your name")
        assert await screen.still() == snapshot(name="urgency")
        await screen.press("escape")
        day.capture(OCCLUSION, "L", "P-7")
        await screen.sees("Emergency: P-7")
        assert await screen.still() == snapshot(name="emergency")


async def test_the_lists(day, terminal, snapshot, size):
    day.screened("P-1", left=DOUBTFUL, name="Overdue Patient", consent=True, contact="555 0101")
    day.clock.advance(days=30)
    day.screened("P-2", name="Healthy Patient")
    day.answer(day.screened("P-3", DOUBTFUL, consent=True), "routine")
    day.screened("P-4", PHOTO, None, name="A patient with a very long name indeed", diabetes=True)
    day.screened("P-5", left=DOUBTFUL, consent=True)
    day.clinic.visits.set_outcome(day.screened("P-6", WET_AMD, contact="555 0106").id, "told")
    day.capture(WET_AMD, "L", "P-9")
    day.clinic.visits.pass_time()
    async with terminal(size) as screen:
        await screen.sees("Unassigned capture")
        assert await screen.still() == snapshot(name="unassigned")
        for tab in ("today", "reviews", "referrals", "tray"):
            await screen.press("right")
            await screen.back()
            assert await screen.still() == snapshot(name=tab)
        await screen.press("f7")
        await screen.sees("Open a new visit for P-9")
        assert await screen.still() == snapshot(name="move")
        await screen.press("escape", "ctrl+f")
        await screen.type("long", "down")
        await screen.back()
        assert await screen.still() == snapshot(name="search")
        await screen.press("f3")
        await screen.sees("Atlas")
        await screen.type("a")
        await screen.sees("Region")
        assert await screen.still() == snapshot(name="atlas")
        await screen.press("escape", "escape")
        await screen.back()
        await screen.type("?")
        await screen.sees("A visit")
        assert await screen.still() == snapshot(name="help")
