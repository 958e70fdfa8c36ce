"""Grading files from the command line."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from device.errors import DeviceError

if TYPE_CHECKING:
    from device.screening import Graded

app = typer.Typer()

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.", readable=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each capture.")]
Line = dict[str, Any]


@app.command()
def screen(
    paths: Paths,
    as_json: AsJson = False,
    overlays: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw each result into this folder.")] = None,
    backend: Annotated[str | None, typer.Option(metavar="NAME", help="Such as openvino or onnxruntime.")] = None,
) -> None:
    """Grade files and folders. Stores nothing."""
    from device.home import Home
    from ui.compose import batch

    files = _find(paths)
    names = _overlay_names(files) if overlays else {}
    with batch(Home.locate(), len(files), backend) as tools:
        from device.screening import grade_file, in_order
        from firmware_bridge.errors import NotForGradingError

        def work(path: Path) -> list[Line]:
            try:
                graded = grade_file(path, tools.decoder, tools.engine, tools.table)
            except NotForGradingError as reason:
                return [_skipped(path, reason)]
            lines = [result.line(str(path)) for _, result in graded]
            if overlays:
                _draw(graded, lines, overlays / names[path])
            return lines

        failed = sum(_show(line, as_json) for lines in in_order(work, files, tools.threads) for line in lines)
        for notice in tools.engine.notices:
            typer.echo(notice, err=True)
    _finish(failed, as_json)


@app.command("import")
def import_files(paths: Paths, as_json: AsJson = False) -> None:
    """Grade, store and queue files, as if a camera had sent them."""
    from device.home import Home
    from ui.compose import batch

    home, files = Home.locate(), _find(paths)
    with batch(home, len(files)) as tools:
        from device.clinic import Clinic
        from device.importing import import_file
        from device.screening import in_order
        from firmware_bridge.errors import NotForGradingError
        from firmware_bridge.spool import Spool

        clinic, spool = Clinic(home), Spool(home.spool)
        received = clinic.cases.now().timestamp()

        def work(path: Path) -> list[Line]:
            try:
                imported = import_file(path, received, clinic, spool, tools.decoder, tools.engine)
            except NotForGradingError as reason:
                return [_skipped(path, reason)]
            return [result.line(str(path)) | {"stored": fate} for result, fate in imported]

        failed = sum(_show(line, as_json) for lines in in_order(work, files, tools.threads) for line in lines)
    _finish(failed, as_json)


def _find(paths: list[Path]) -> list[Path]:
    from firmware_bridge.formats.files import find

    if files := list(find(paths)):
        return files
    raise DeviceError("There are no files there.")


def _skipped(path: Path, reason: Exception) -> Line:
    from device.result import Result

    return Result("ungradable", str(reason)).line(str(path)) | {"skipped": True}


def _overlay_names(files: list[Path]) -> dict[Path, str]:
    """Files of one name in two folders get a picture each."""
    names: dict[Path, str] = {}
    uses: dict[str, int] = {}
    for path in files:
        use = uses[path.stem] = uses.get(path.stem, 0) + 1
        names[path] = f"{path.stem}.overlay" + (f"-{use}" if use > 1 else "")
    return names


def _draw(graded: "Graded", lines: list[Line], stem: Path) -> None:
    from device.pictures import overlay, save

    for (capture, result), line in zip(graded, lines, strict=True):
        if result.status == "graded":
            path = stem.with_name(stem.name + (f".{capture.series + 1}" if len(graded) > 1 else "") + ".png")
            save(overlay(capture.frames[result.reading.frame], result.reading), path)
            line["overlay"] = str(path)


def _show(line: Line, as_json: bool) -> bool:
    """True for a file that could not be read."""
    print(json.dumps(line) if as_json else _in_words(line), flush=True)
    return bool(line["status"] == "unreadable")


def _in_words(line: Line) -> str:
    from device.wording import printable

    level = "skipped" if line.get("skipped") else line["urgency"] or line["status"]
    if line["review"] and level == "observation":
        level = "review"
    name = printable(line["file"])
    eye = {"R": " (right eye)", "L": " (left eye)"}.get(line["eye"], "")
    notes = [line["message"], line["summary"], *(f"Flag: {reason}" for reason in line["reasons"])]
    if line["cannot_rule_out"]:
        notes.append(f"Cannot rule out: {', '.join(line['cannot_rule_out'])}.")
    if "stored" in line:
        notes.append(_FATES[line["stored"]])
    return "\n".join([f"{level.upper():<12}{name}{eye}", *(f"{'':<12}{note}" for note in notes if note)])


_FATES = {
    "visit": "Stored with the open visit.",
    "tray": "Stored in the unassigned tray.",
    "repeat": "Not stored again: it has come before.",
    "no": "Not stored.",
}


def _finish(failed: int, as_json: bool) -> None:
    from device.urgency import DISCLAIMER

    if not as_json:
        print(DISCLAIMER, file=sys.stderr)
    raise typer.Exit(1 if failed else 0)
