"""The PDFs are read back with Poppler."""

import shutil
import subprocess
import unicodedata
from dataclasses import replace

import pytest

from device import wording
from device.errors import DeviceError
from device.intake import SYMPTOMS
from device.letters import fonts, slip
from device.letters.page import A5, one_page
from device.letters.papers import make
from device.urgency import ACTIONS
from models.codes import PHOTO_CLASSES
from models.reading import Finding, Reading
from tests.clinic_day import BLURRED, DOUBTFUL, NORMAL, PHOTO, VOLUME, WET_AMD, Day

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")


def poppler(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def text_of(path):
    text = poppler("pdftotext", "-raw", path, "-")
    assert text.count("\f") == 1, "one page"
    return " ".join(text.split())


def pictures_in(path):
    return len(poppler("pdfimages", "-list", path).splitlines()) - 2


def letters_of(text):
    return sorted(one for one in unicodedata.normalize("NFKD", text) if unicodedata.category(one)[0] in "LM")


@pytest.fixture
def day(home):
    return Day(home).set_up()


def test_the_letter_says_what_was_found_how_far_to_trust_it_and_by_which_model(day):
    name = "Ann {nb} **O'Neil** <b>(x)</b> \\"
    visit = day.screened("A-1", VOLUME, DOUBTFUL, name=name, acuity={"R": "6/18"}, symptoms=["distortion"])
    papers = make(day.clinic, visit.id, "The operator")
    text = text_of(papers.letter)
    for expected in (
        *(name, "A-1", "District Eye Hospital", "right 6/18", "URGENT", "within a week", "slice 4 shown"),
        *("Wet age-related macular degeneration (93%)", "Could also be: macular hole (30%)", "only 20 patients"),
        *("Cannot rule out: retinal artery occlusion", "1.0 (ab12ab12)", "The clinician", "no regulator"),
    ):
        assert expected in text
    assert pictures_in(papers.letter) == 2
    assert "See an eye doctor at the hospital within a week" in text_of(papers.slip)
    assert "macular" not in text_of(papers.slip)
    assert papers.letter.stat().st_mode & 0o077 == 0
    assert day[visit].handling.letter == visit.letter_basis


def test_the_fullest_visit_fits_one_page_with_nothing_left_out(day):
    long = "Wolfeschlegelsteinhausen " * 7 + "End"
    case = day.clinic.visits.open("9" * 64, name=long, contact=long, symptoms=list(SYMPTOMS), diabetes=True).id
    photo = replace(PHOTO, flags=DOUBTFUL.flags, cannot_rule_out=PHOTO_CLASSES)
    for eye in "RL":
        for reading in (BLURRED, WET_AMD, DOUBTFUL, replace(NORMAL, findings=(Finding("CSC", 0.7),)), photo, photo):
            day.capture(reading, eye, "9" * 64)
    papers = make(day.clinic, case)
    text = text_of(papers.letter)
    assert text.count("Central serous chorioretinopathy (70%)") == 2
    assert "Referred by" in text
    assert pictures_in(papers.letter) == 4
    assert "no regulator" in text_of(papers.slip)


def test_a_missing_eye_a_lost_picture_and_a_page_that_is_no_retina_do_not_stop_a_letter(day):
    visit = day.screened("A", Reading(None, retake="not_a_retina"), None)
    letter = make(day.clinic, visit.id).letter
    assert "Not imaged" in text_of(letter)
    assert pictures_in(letter) == 0
    visit = day.screened("B", WET_AMD)
    day.clinic.store.images.delete(visit.captures[0].id)
    assert pictures_in(make(day.clinic, visit.id).letter) == 1


def test_a_capture_in_the_tray_gets_no_letter(day):
    with pytest.raises(DeviceError, match="Assign"):
        make(day.clinic, day.capture(WET_AMD).case)


@pytest.mark.parametrize(
    ("left", "details", "first", "also"),
    [
        (NORMAL, {}, "Come back in a year.", "found nothing"),
        (None, {}, "Your eye check is not finished.", "Come back to the clinic"),
        (replace(DOUBTFUL, findings=()), {"consent": True}, "Your eye check is not finished.", "by 16 Mar 2026"),
        (replace(DOUBTFUL, candidates=(Finding("RAO", 0.2),)), {"consent": True}, "Phone the hospital today.", "ruled"),
        (NORMAL, {"symptoms": ["curtain"]}, "See an eye doctor at the hospital today.", "Take your letter"),
    ],
)
def test_the_slip_reassures_only_a_cleared_patient(day, left, details, first, also):
    advice = slip.advice(day.screened("A", NORMAL, left, **details))
    assert advice[0] == first
    assert also in " ".join(advice)


def test_the_slip_and_the_referral_table_give_the_same_times():
    assert all(action.endswith(wording.WHEN[level]) for level, action in ACTIONS.items())


def printed(tmp_path, name):
    document = one_page(A5, "Test", lambda page: page.say(name))
    (tmp_path / "name.pdf").write_bytes(document.pdf)
    return text_of(tmp_path / "name.pdf"), document.unprintable


@pytest.mark.parametrize("name", ["Nguyễn Иван Ελένη", "محمد عبد الرحمن", "שרה כהן", "कृष्णा क्षत्रिय", "ศรีสุดา"])
def test_these_scripts_need_no_installed_font(tmp_path, monkeypatch, name):
    monkeypatch.setattr(fonts, "FOLDERS", ())
    text, unprintable = printed(tmp_path, name)
    assert (letters_of(text), unprintable) == (letters_of(name), "")


def test_right_to_left_text_is_laid_out_from_the_right(tmp_path):
    printed(tmp_path, "שרה כהן")
    words = poppler("pdftotext", "-bbox", tmp_path / "name.pdf", "-").split('xMin="')[1:]
    rightmost = max(words, key=lambda word: float(word.partition('"')[0]))
    assert "ש" in rightmost


@pytest.mark.parametrize("name", ["王小明 Wang", "শ্রীকান্ত", "አበበ ቢቂላ", "முத்து"])
def test_other_scripts_come_from_the_systems_fonts(tmp_path, name):
    if not fonts.covering({name[0]}):
        pytest.skip("needs fonts-noto-core and a Chinese font")
    text, unprintable = printed(tmp_path, name)
    assert (letters_of(text), unprintable) == (letters_of(name), "")


def test_a_character_with_no_font_is_printed_as_its_code_and_reported(day, monkeypatch):
    monkeypatch.setattr(fonts, "FOLDERS", ())
    papers = make(day.clinic, day.screened("A", name="王 Wang").id)
    assert "<U+738B> Wang" in text_of(papers.letter)
    assert "王" in papers.warning


def test_what_cannot_be_ruled_out_is_given_for_each_eye(day):
    visit = day.screened("A", NORMAL, replace(PHOTO, cannot_rule_out=("RRD", "VH")))
    assert wording.limits(visit).startswith(
        "Cannot rule out: retinal artery occlusion (right eye); rhegmatogenous retinal detachment (both eyes); "
        "vitreous haemorrhage (left eye). "
    )
