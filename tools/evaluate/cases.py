"""Labelled captures, graded through the station's own path."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from device.grading import grade, unreadable
from device.result import Result
from device.triage import Table
from firmware_bridge.capture import Capture
from firmware_bridge.errors import BridgeError
from models.engine import Engine
from tools.dataset import Example, load

Progress = Callable[[int, int], None]

_STRAY = 0.1  # a kind of picture rarer than this, in a manifest that names none, is taken for the gate's mistake


@dataclass(frozen=True)
class Case:
    example: Example
    result: Result
    slices: tuple[Example, ...] = ()
    """The rows of a volume that is listed slice by slice."""

    def capture(self) -> Capture:
        return _capture(self.slices or (self.example,))


def grade_all(
    examples: Sequence[Example],
    engine: Engine,
    table: Table,
    progress: Progress | None = None,
    read: Callable[[Example], Capture] = load,
) -> list[Case]:
    """One thread a core, for an engine built with `parallel`. An unreadable file is a case like any other."""
    captures: dict[object, list[Example]] = {}
    for row, example in enumerate(examples):
        volume = (example.patient, example.columns.get("eye"))
        captures.setdefault(volume if example.split == "volume" else row, []).append(example)

    def graded(rows: list[Example]) -> Case:
        try:
            result = grade(_capture(rows, read), engine, table)
        except BridgeError as error:
            result = unreadable(str(error))
        worst = next((row for row in rows if row.diseases), rows[0])
        return Case(worst, result, tuple(rows) if len(rows) > 1 else ())

    cases = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case in pool.map(graded, captures.values()):
            cases.append(case)
            if progress:
                progress(len(cases), len(captures))
    return _with_modalities(cases)


def _capture(rows: Sequence[Example], read: Callable[[Example], Capture] = load) -> Capture:
    first, *rest = map(read, rows)
    return replace(first, frames=[frame for one in (first, *rest) for frame in one.frames]) if rest else first


def _with_modalities(cases: Sequence[Case]) -> list[Case]:
    unstated = [case.result.reading.modality for case in cases if not case.example.columns.get("field")]
    seen = Counter(filter(None, unstated))
    usual = max(seen, key=lambda kind: seen[kind], default=None)
    common = {kind for kind, count in seen.items() if count >= _STRAY * seen.total()}
    return [
        replace(case, example=case.example.seen_as(kind if (kind := case.result.reading.modality) in common else usual))
        for case in cases
    ]
