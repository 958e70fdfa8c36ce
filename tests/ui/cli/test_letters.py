from pathlib import Path

from typer.testing import CliRunner

from tests.clinic_day import WET_AMD, Day
from ui.cli import app


def retriage(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_letter_and_export_choose_visits_by_day(home, tmp_path):
    day = Day(home).set_up()
    first = day.screened("P-1", WET_AMD)
    day.clock.advance(days=10)
    day.screened("P-1")

    paths = [Path(line) for line in retriage("letter", " p-1", "--day", "2026-03-02", "--out", tmp_path).stdout.split()]
    assert paths == [tmp_path / f"{first.id}-{name}.pdf" for name in ("letter", "slip")]
    assert paths[0].read_bytes().startswith(b"%PDF")
    assert "No visit has that patient id" in str(retriage("letter", "P-2").exception)

    assert retriage("export", tmp_path / "all.csv").stdout.endswith(": 2\n")
    assert retriage("export", tmp_path / "late.csv", "--from", "2026-03-03").stdout.endswith(": 1\n")
    assert retriage("export", tmp_path / "none.csv", "--from", "2026-03-03", "--to", "2026-03-01").exit_code == 2
