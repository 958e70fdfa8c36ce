"""From rows to examples: each cell checked, and each patient in exactly one split."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from models.codes import LESION_NAMES
from tools.dataset.example import Example
from tools.dataset.labels import PHOTO_ONLY, for_modality, parse, plain
from tools.dataset.table import SPLIT_WORDS, file_rows, folder_rows
from tools.errors import ToolError

SPLITS = tuple(dict.fromkeys(SPLIT_WORDS.values()))

_POINTS = ("disc_x", "disc_y", "fovea_x", "fovea_y")
_MASKS = ("disc_mask", "lesion_mask")
_OPTIONAL = ("source", "device", "field", "patient", "eye", "split", "detail", "lesions_annotated", *_POINTS, *_MASKS)
_NOTHING = {"-", "?", "#n/a", "n/a", "na", "nan", "null"}
_MODALITIES = {"oct": "oct", "standard": "fundus", "ultrawide": "uwf"}
_CHOICES = {
    "split": SPLIT_WORDS,
    "field": {field: field for field in _MODALITIES} | {"fundus": "standard", "uwf": "ultrawide"},
    "eye": {"r": "R", "right": "R", "od": "R", "l": "L", "left": "L", "os": "L"},
}


def read_manifest(manifest: Path) -> list[Example]:
    """Read a CSV file, or a folder per class. Anything ambiguous raises `ToolError`, naming the row."""
    folder, rows = (manifest, folder_rows) if manifest.is_dir() else (manifest.parent, file_rows)
    find, places, cleaned = _finder(folder), [], []
    for place, row in rows(manifest):
        try:
            cleaned.append(_clean(row, find))
        except ValueError as error:
            raise ToolError(f"{manifest}, {place}: {error}") from error
        places.append(place)
    if not cleaned:
        raise ToolError(f"{manifest} lists no images.")

    photos = any(_suggests_a_photo(row) for row in cleaned if not row["field"])
    examples = [_example(row, folder, "fundus" if photos else "oct") for row in cleaned]
    first: dict[str, str] = {}
    for place, example in zip(places, examples, strict=True):
        if example.modality == "oct" and not example.labels:
            raise ToolError(f"{manifest}, {place}: it has no label. Give one, or remove the row.")
        earlier = first.setdefault(f"{example.columns['path']}\0{example.columns['eye']}", place)
        if earlier != place:
            raise ToolError(f"{manifest}, {place}: this image is also in {earlier}. List it once, with every label.")
    return _with_splits(manifest, places, examples)


def _clean(row: Mapping[str, str], find: Callable[[str], str]) -> dict[str, str]:
    cells = dict.fromkeys(_OPTIONAL, "") | {name: cell for name, cell in row.items() if cell.casefold() not in _NOTHING}
    cells["path"] = find(cells.get("path", ""))
    cells["label"] = cells.setdefault("labels", "")
    parse(cells["labels"])
    for name, choices in _CHOICES.items():
        if word := plain(cells[name]).replace(" ", ""):
            if word not in choices:
                raise ValueError(f"the {name} is {cells[name]!r}. Use {', '.join(dict.fromkeys(choices.values()))}.")
            cells[name] = choices[word]
    cells |= {name: _pixels(name, cells[name]) for name in _POINTS if cells[name]}
    cells |= {name: find(cells[name]) for name in _MASKS if cells[name]}

    looked_for = cells.get("assessed", "") if "assessed" in row else "all" * bool(cells["labels"])
    cells["assessed"] = "all" if plain(looked_for) == "all" else ";".join(for_modality(parse(looked_for), "fundus"))
    lesions = plain(cells["lesions_annotated"]).upper().split()
    if unknown := [lesion for lesion in lesions if lesion not in LESION_NAMES]:
        raise ValueError(f"{unknown[0]!r} is not a lesion type. Use {', '.join(LESION_NAMES)}.")
    cells["lesions_annotated"] = ";".join(lesions)
    return cells


def _pixels(name: str, cell: str) -> str:
    if re.fullmatch(r"[1-9][.,]\d{3}", cell) or not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE]\+?\d\d?)?", cell):
        raise ValueError(f"{name} is {cell!r}. Give pixels as a plain number with no thousands mark, such as 1234.5.")
    return cell.replace(",", ".")


def _finder(folder: Path) -> Callable[[str], str]:
    """Finds a path as Windows would: with backslashes, and whatever its letter case."""

    @cache
    def names(directory: Path) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for entry in directory.iterdir() if os.access(directory / ".", os.R_OK) and directory.is_dir() else ():
            found.setdefault(entry.name.casefold(), []).append(entry.name)
        return found

    def find(cell: str) -> str:
        if not cell:
            raise ValueError("it has no path. Give one, or remove the row.")
        written = Path(cell.replace("\\", "/"))
        if os.path.isfile(folder / written):  # noqa: PTH113  (pathlib raises on a name that is too long)
            return written.as_posix()
        path = Path()
        for part in written.parts:
            matches = [part] if part in ("/", "..") else names(folder / path).get(part.casefold(), [])
            if part not in matches and len(matches) != 1:
                break
            path /= part if part in matches else matches[0]
        else:
            if (folder / path).is_file():
                return path.as_posix()
        raise ValueError(f"there is no file {cell[:200]!r}. Paths start from the manifest's folder.")

    return find


def _suggests_a_photo(row: Mapping[str, str]) -> bool:
    return any(row[name] for name in _POINTS + _MASKS) or any(code in PHOTO_ONLY for code, _ in parse(row["labels"]))


def _example(row: Mapping[str, str], folder: Path, unstated: str) -> Example:
    modality, labels = _MODALITIES.get(row["field"], unstated), parse(row["labels"])
    detail = row["detail"].upper() if row["detail"].upper() in ("CNV", "DRUSEN", "DME") and modality == "oct" else ""
    return Example(
        path=folder / row["path"],
        modality=modality,
        split=row["split"],
        labels=for_modality(labels, modality, row["detail"]),
        patient=row["patient"].casefold() or row["path"],
        source=row["source"],
        device=row["device"],
        detail=",".join(dict.fromkeys(filter(None, [*(wording for _, wording in labels), detail or row["detail"]]))),
        columns=row,
        folder=folder,
    )


def _with_splits(manifest: Path, places: Sequence[str], examples: Sequence[Example]) -> list[Example]:
    stated: dict[str, tuple[str, str]] = {}
    for place, example in zip(places, examples, strict=True):
        if example.split:
            split, earlier = stated.setdefault(example.patient, (example.split, place))
            if split != example.split:
                raise ToolError(
                    f"{manifest}, {place}: this patient is in `{example.split}` here and in `{split}` in {earlier}, "
                    "which would flatter every figure. Keep each patient in one split."
                )
    return [
        example if example.split else replace(example, split=stated.get(example.patient, (_draw(example.patient),))[0])
        for example in examples
    ]


def patient_fraction(patient: str, purpose: str) -> float:
    """A number in [0, 1) that depends on the patient alone, so that adding rows never moves anyone."""
    return int.from_bytes(hashlib.sha256(f"{purpose}:{patient}".encode()).digest()[:6], "big") / 2**48


def _draw(patient: str) -> str:
    fraction = patient_fraction(patient, "split")
    return "train" if fraction < 0.7 else "val" if fraction < 0.9 else "test"  # the OCT paper's 7:2:1
