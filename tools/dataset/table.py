"""The rows of a manifest as a spreadsheet saves it, or of a folder that has a subfolder for each class."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from firmware_bridge.formats.files import find
from tools.dataset.labels import parse, plain
from tools.errors import ToolError

Row = tuple[str, dict[str, str]]
"""Where it stands, for messages, and its cells by column."""

_HEADER_WITHIN = 30
_COLUMNS = {
    **dict.fromkeys(("file", "filename", "file_name", "file_path", "image", "image_path"), "path"),
    **dict.fromkeys(("label", "diagnosis", "class"), "labels"),
    **dict.fromkeys(("patient_id", "patientid"), "patient"),
    "camera": "device",
    "modality": "field",
    "laterality": "eye",
}
_NOT_IMAGES = {".csv", ".json", ".md", ".pdf", ".txt", ".xls", ".xlsx"}
SPLIT_WORDS = {
    **{split: split for split in ("train", "val", "test", "external", "unseen", "volume")},
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


def file_rows(manifest: Path) -> Iterator[Row]:
    try:
        text = manifest.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ToolError(f"Cannot read {manifest}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ToolError(f'{manifest}, row {line}: this is not UTF-8 text. Save it as "CSV UTF-8".') from error

    delimiter, above, header = _find_header(manifest, text)
    # Strict, so that an unclosed quote cannot swallow the rows below it.
    reader = csv.reader(io.StringIO(text).readlines()[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above
    try:
        for number, cells in enumerate(reader, above + 1):
            cells = [cell.strip() for cell in cells]
            if not any(cells) or (_column(cells[0]) == header[0] and [_column(cell) for cell in cells] == header):
                continue
            if any(cells[len(header) :]):
                raise ToolError(
                    f"{manifest}, row {number}: it has more cells than the header. "
                    f"Put quotes around any cell that holds {delimiter!r}."
                )
            yield f"row {number}", {name: cell for name, cell in zip(header, cells + [""] * len(header)) if name}  # noqa: B905
    except csv.Error as error:
        raise ToolError(f"{manifest}, row {number + 1}: a quote is misplaced or not closed ({error}).") from error


def folder_rows(folder: Path) -> Iterator[Row]:
    """`CLASS/image`, `CLASS/PATIENT/image`, or either inside a folder named for its split."""
    for path in find([folder]):
        parts = path.relative_to(folder).parts
        if path.suffix.lower() in _NOT_IMAGES:
            continue
        split = parts[0] if plain(parts[0]) in SPLIT_WORDS else ""
        folders = parts[bool(split) : -1]
        if not folders or not plain(folders[0]):
            raise ToolError(f"{path} is in no class folder. Move it to one named for its disease, such as NORMAL.")
        try:
            parse(folders[0])
        except ValueError as error:
            raise ToolError(f"{folder}: the folder {error} For a folder with a manifest, name the CSV file.") from error
        patient = folders[1] if len(folders) > 1 else ""
        yield "/".join(parts), {"path": "/".join(parts), "labels": folders[0], "split": split, "patient": patient}


def _column(heading: str) -> str:
    name = plain(heading).replace(" ", "_")
    return _COLUMNS.get(name, name)


def _find_header(manifest: Path, text: str) -> tuple[str, int, list[str]]:
    for above, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000].replace("\0", "?")], delimiter=delimiter, skipinitialspace=True))
            header = [_column(cell) for cell in cells]
            if {"path", "labels"} <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise ToolError(f"{manifest}, row {above + 1}: two columns give the {twice[0]}. Rename one.")
                return delimiter, above, header
    raise ToolError(
        f"{manifest} has no header with a `path` and a `label` column in its first {_HEADER_WITHIN} rows. "
        'Add one, and save it as "CSV UTF-8".'
    )
