"""From a manifest to the files of a report."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from device import files
from device.triage import Table
from models.engine import Engine
from tools.dataset import SPLITS, Example
from tools.errors import ToolError
from tools.evaluate import tables
from tools.evaluate.cases import Case, Progress
from tools.evaluate.cohort import cohorts, stated_split
from tools.evaluate.summary import as_json, calibration_methods, summarise


def select(examples: Sequence[Example], splits: Collection[str] = ()) -> list[Example]:
    """By default, every row that the manifest does not mark as `train`."""
    if not splits:
        return [example for example in examples if example.columns.get("split") != "train"] or list(examples)
    present = {example.split for example in examples}
    if absent := [split for split in splits if split not in present]:
        has = ", ".join(split for split in SPLITS if split in present)
        raise ToolError(f"No image is in the split {absent[0]!r}. This manifest has {has}.")
    return [replace(one, columns={**one.columns, "split": one.split}) for one in examples if one.split in splits]


def prepare(out: Path) -> None:
    """Fail before the grading, not after it."""
    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise ToolError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from error


def write(cases: Sequence[Case], engine: Engine, table: Table, out: Path, drawing: Progress | None) -> dict[str, Any]:
    """With no `drawing` the HTML page is left out."""
    groups, methods = cohorts(cases), calibration_methods(cases)
    report = {
        "bundle": {"version": engine.bundle.manifest.version, "hash": engine.bundle.hash},
        "backend": engine.backend,
        "table": table.hash,
        "cohorts": [
            {"split": split, "modality": modality, **summarise(cohort, table, methods.get(modality, {}))}
            for (split, modality), cohort in groups.items()
        ],
    }
    files.write(out / "report.json", as_json(report).encode())
    files.write(out / "report.md", tables.markdown(report).encode())
    files.write(out / "results.jsonl", "".join(f"{_line(case)}\n" for case in cases).encode())
    (out / "report.html").unlink(missing_ok=True)  # an earlier run's page would contradict these figures
    if drawing:
        from tools.evaluate.page import page  # matplotlib and scikit-learn take seconds to import

        files.write(out / "report.html", page(report, groups, methods, drawing).encode())
    return report


def _line(case: Case) -> str:
    example = case.example
    labelled = {
        "labels": example.labels,
        "detail": example.detail,
        "split": stated_split(case),
        "source": example.source,
    }
    return json.dumps(case.result.line(str(example.path)) | labelled)
