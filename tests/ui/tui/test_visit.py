"""A visit from the id to the answer, and the right patient for every capture."""

import pytest

from device.intake import Intake
from tests.clinic_day import BLURRED, DOUBTFUL, NORMAL, OCCLUSION, PHOTO, VOLUME, WET_AMD
from ui.tui.commands import COMMANDS
from ui.tui.widgets.picture import Picture

pytestmark = pytest.mark.usefixtures("running")


def eyes(visit):
    return [capture.eye for capture in visit.captures]


async def test_a_normal_visit_takes_five_keys_with_consent_and_a_camera_that_sends_no_id(day, terminal):
    async with terminal() as screen:
        await screen.type(" p-1 ", "enter")
        await screen.sees("Ask whether")
        await screen.press("f8", "enter")
        for key in ("f5", "f6"):
            await screen.back()
            day.capture()
            await screen.sees("Is this p-1?")
            assert not screen.shows("NO REFERRAL")
            await screen.press(key)
        await screen.sees("NO REFERRAL", "Cannot rule out: retinal artery occlusion", "no regulator")
        await screen.open_visit("P-2")
    visit = day.of("P-1")
    assert (eyes(visit), visit.intake.consent, visit.is_open) == (["R", "L"], True, False)


async def test_details_are_saved_as_typed_and_a_mistake_is_named(day, terminal):
    name = "[bold]Ann[/] [@click=app.quit]x[/] \\"
    async with terminal(notifications=True) as screen:
        await screen.type("[red]1", "enter")
        await screen.sees("Ask whether")
        await screen.press(*["down"] * 4, "space", "escape")
        await screen.sees("A symptom is ticked")
        await screen.press("f7", "down", "down", "down")
        for text in (name, "555 0101", "1950", "1.0"):
            await screen.type(text, "down")
        await screen.press("enter")
        await screen.sees("write acuity as a fraction")
        await screen.press("up")
        await screen.type("6/9", "enter")
        await screen.sees(f"[red]1 ({name})", "URGENT", "New distortion", "Acuity right 6/9", "Diabetes: yes")
        await screen.press("right")
        await screen.sees("[Today", "[red]1 ([bold]Ann[/]")
        await screen.type("2", "enter")
        await screen.sees("Ask whether", ") was left")
        await screen.press("enter")
        await screen.back()
    assert day.of("2").intake == Intake(patient_id="2"), "nothing is left over from the last patient"
    assert day.of("[RED]1").intake.name == name


async def test_keys_that_arrive_together_act_in_order(day, terminal):
    async with terminal() as screen:
        await screen.type("A", "enter")
        await screen.sees("Ask whether")
        await screen.burst(*["down"] * 4, "space", *["down"] * 3, *"Anx", "backspace", "n", "down", *"555", "enter")
        await screen.back()
    intake = day.of("A").intake
    assert (list(intake.symptoms), intake.name, intake.contact) == (["distortion"], "Ann", "555")


def test_no_command_has_a_key_that_a_scanner_types():
    assert {command.key for command in COMMANDS if len(command.key) == 1} == {"?"}


async def test_scanning_the_next_id_confirms_nothing(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        day.capture(WET_AMD)
        await screen.sees("F5 Right eye")
        await screen.open_visit("RL?5")
        await screen.sees("Tray: 1 with no patient", "RL?5  open")
    assert eyes(day.of("A")) == eyes(day.of("RL?5")) == []


async def test_a_second_key_does_not_answer_for_the_same_capture(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        day.capture()
        await screen.sees("F5 Right eye")
        with day.clinic.store.transaction():  # the first key is still being stored
            await screen.press("f5", "f6")
        await screen.back()
    assert eyes(day.of("A")) == ["R"]


async def test_another_patients_capture_goes_to_the_tray_and_from_there_to_them(day, terminal):
    day.screened("B", None)
    async with terminal(notifications=True) as screen:
        await screen.open_visit("A")
        day.capture(WET_AMD, "R", " b ")
        await screen.sees("went to the tray", "Tray: 1")
        assert not screen.shows("URGENT")
        await screen.press("left", "left")
        await screen.back()
        await screen.press("f7")
        await screen.sees("> B, 2 Mar")
        await screen.press("enter")
        await screen.sees("is now: URGENT", "Every capture has its patient")
    assert (eyes(day.of("A")), eyes(day.of("B"))) == ([], ["L", "R"])


async def test_a_capture_with_no_visit_replaces_the_last_patients_answer(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        day.capture(NORMAL, "R", "A")
        day.capture(NORMAL, "L", "A")
        await screen.press("f12")
        await screen.sees("FINISHED", "NO REFERRAL")
        day.capture(DOUBTFUL)
        await screen.sees("Unassigned capture", "Flag (uncertain)")
        await screen.press("f7")
        await screen.sees("dismiss it")
        await screen.press("enter")
        await screen.sees("Choose a line")
        await screen.type("New")
        await screen.sees("Open a new visit for New")
        await screen.press("down", "f6")
        await screen.sees("New  open", "Epiretinal membrane in the left eye")


async def test_moving_a_capture_triages_both_patients_again_and_voids_the_letter(day, terminal):
    day.screened("B", None, name="Second")
    before = day.visit("A", right={"found": "AMD.wet"})
    day.clinic.visits.record_letter(before)
    async with terminal() as screen:
        await screen.sees("Is A still in the chair?")
        await screen.press("f9")
        await screen.back()
        await screen.press("f7")
        await screen.sees("Which capture?")
        await screen.press("enter", "down", "down", "enter")
        await screen.sees("> Stays with A")
        await screen.type("b")
        await screen.sees("> B (Second)")
        await screen.press("f5")
        await screen.sees("is VOID", "MISSING")
        await screen.command("who changed")
        await screen.sees("Moved away capture")
    assert (day.of("A").assessment.urgency, day.of("B").assessment.urgency) == (None, "urgent")
    assert day.of("A").revision != before.revision


async def test_the_eye_and_the_id_are_corrected(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        day.capture(WET_AMD, "R", "A")
        await screen.sees("in the right eye")
        await screen.press("f7")
        await screen.sees("> Stays with A")
        await screen.press("f6")
        await screen.sees("in the left eye")
        await screen.back()
        await screen.press("f2")
        await screen.sees("Ask whether")
        await screen.press("up")
        await screen.type("C", "enter")
        await screen.sees("C  open")
    assert (eyes(day.of("C")), day.clinic.worklist.of_patient("A")) == (["L"], [])


async def test_after_a_restart_nothing_attaches_until_the_visit_is_confirmed(day, terminal):
    day.clinic.visits.open("A")
    async with terminal() as screen:
        day.capture(NORMAL, "R", "A")
        await screen.back()
        await screen.press("enter", "f5")
        await screen.back()
        assert screen.shows("still in the chair")
        assert eyes(day.of("A")) == []
        await screen.press("f9")
        await screen.sees("Nothing found")


async def test_three_failures_end_in_a_referral(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        for attempt in (2, 3):
            day.capture(BLURRED, "R", "A")
            await screen.sees(f"try {attempt} of 3", "Clean the lens")
        day.capture(BLURRED, "R", "A")
        await screen.sees("SOON", "UNGRADABLE")


async def test_an_emergency_interrupts_a_form_and_yields_only_to_its_own_key(day, terminal):
    async with terminal() as screen:
        await screen.type("A", "enter")
        await screen.sees("Ask whether")
        day.capture(OCCLUSION, "R", "A")
        await screen.sees("Emergency: A", "555 0100")
        await screen.type("B?", "enter", "escape", "ctrl+p", "f12")
        await screen.sees("Press F9")
        assert day.of("A").alarm
        await screen.press("f9")
        await screen.sees("Ask whether")
        await screen.press("enter")
        await screen.back()
        day.capture(OCCLUSION, "L", "A")
        await screen.sees("Emergency: A")
        await screen.press("f9")
        await screen.back()
    assert not day.of("A").alarm


async def test_an_emergency_is_lowered_only_with_a_name_a_reason_and_a_clinician(day, terminal):
    day.clinic.visits.acknowledge(day.screened("A", OCCLUSION))
    async with terminal() as screen:
        await screen.press("right")
        await screen.back()
        await screen.press("f8")
        await screen.sees("Now: EMERGENCY")
        await screen.press("left", "enter")
        await screen.type("The operator", "enter")
        await screen.sees("Give a reason")
        await screen.press("down")
        await screen.type("Known for years", "enter")
        await screen.sees("only in a clinician's name")
        await screen.press("down")
        await screen.type("The doctor", "enter")
        await screen.sees("URGENT", "Lowered by The doctor")
    assert day.clinic.cases.history(day.of("A").id)[-1].operator == "The operator"


async def test_a_visit_that_is_not_cleared_can_be_raised(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        await screen.press("f8")
        await screen.sees("(•) not cleared")
        await screen.press("right", "right", "enter")
        await screen.type("The operator", "enter")
        await screen.sees("SOON", "Raised by The operator")


async def test_what_is_below_the_fold_is_pointed_to(day, terminal):
    async with terminal() as screen:
        await screen.open_visit("A")
        assert "More below" not in await screen.still()
        for reading in (DOUBTFUL, PHOTO):
            day.capture(reading, "R", "A")
        await screen.sees("More below")
        await screen.press("pagedown")
        await screen.until(lambda: screen.shows("no regulator") and not screen.shows("More below"))


async def test_pictures_step_through_a_volume_and_switch_the_overlay(day, terminal):
    async with terminal() as screen:

        async def pixels():
            await screen.still()
            return screen.app.screen.query_one("#now Picture", Picture).query_one(".pixels").image.tobytes()

        await screen.open_visit("A")
        capture = day.capture(VOLUME, "R", "A")
        await screen.back()
        await screen.press("f3")
        await screen.sees("Slice 4 of 5")
        overlaid = await pixels()
        await screen.press("space")
        plain = await pixels()
        await screen.press("space", "right", "right")
        await screen.sees("Slice 5 of 5", "Slice 4 decided")
        assert await pixels() == plain != overlaid
        day.clinic.store.images.delete(capture.id)
        await screen.press("home")
        await screen.type("l")
        await screen.sees("no longer stored", "No earlier picture")
