"""Labelled images, as a clinic lists them for `train`, `evaluate` and `adapt`."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Example:
    """One row of a manifest."""

    path: Path
    modality: str
    """`oct`, `fundus` or `uwf`."""
    split: str
    labels: tuple[str, ...]
    patient: str
    """Unique to the image when the manifest gives no id."""
    source: str
    device: str
    detail: str
    columns: Mapping[str, str]
    """Every cell, by lower-case column name: landmarks, masks, `assessed`."""


def read_manifest(manifest: Path) -> list[Example]:
    with manifest.open(newline="", encoding="utf-8-sig") as file:
        return [
            Example(
                path=manifest.parent / row["path"],
                modality={"standard": "fundus", "ultrawide": "uwf"}.get(row.get("field", ""), "oct"),
                split=row["split"],
                labels=tuple(filter(None, (row.get("label") or row.get("labels", "")).split(";"))),
                patient=row.get("patient") or row["path"],
                source=row.get("source", ""),
                device=row.get("device", ""),
                detail=row.get("detail", ""),
                columns=row,
            )
            for row in csv.DictReader(file)
        ]
