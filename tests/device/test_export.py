import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device import export
from device.errors import DeviceError
from tests.clinic_day import DOUBTFUL, WET_AMD, Day


@pytest.mark.parametrize(
    "text",
    ["=1+1", " =cmd|x", "+44 20 7946 0000", "-2", "@SUM(A1)", "\t=1", "007", "6/12", "1E5", "MAR-3", "1" * 16, "TRUE"],
)
def test_what_a_spreadsheet_would_run_or_rewrite_is_marked_as_text(text):
    assert export.cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "P-1042", "1042", "May", "O'Neil", "王小明", "CF"])
def test_other_text_is_left_alone(text):
    assert export.cell(text) == text


@settings(derandomize=True, deadline=None)
@given(st.text("=+-@ \t\r0123456789a/"))
def test_no_cell_starts_a_formula_or_loses_a_character(text):
    cell = export.cell(text)
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_one_row_a_visit_and_a_failure_never_reads_as_health(home, tmp_path):
    day, path = Day(home).set_up(), tmp_path / "visits.csv"
    day.screened(
        "007", WET_AMD, DOUBTFUL, name='=HYPERLINK("x"), Zoë; 王', acuity={"L": "6/12"}, pressure={"R": "18,5"}
    )
    day.screened("B", left=None)
    day.capture(WET_AMD)
    assert export.write(day.clinic.worklist.between(), path) == 2
    assert path.read_bytes().startswith(b"\xef\xbb\xbfdate,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    expected = {
        "patient_id": "'007",
        "name": '\'=HYPERLINK("x"), Zoë; 王',
        "urgency": "urgent",
        "right_result": "OCT scan: wet age-related macular degeneration",
        "left_flags": "uncertain; under_represented",
        "left_acuity": "'6/12",
        "right_pressure": "18.5",
    }
    assert {column: first[column] for column in expected} == expected
    assert (second["urgency"], second["left_result"]) == ("not cleared", "not imaged")


def test_a_folder_that_is_not_there_is_named(tmp_path):
    with pytest.raises(DeviceError, match="nowhere"):
        export.write([], tmp_path / "nowhere" / "visits.csv")
