"""`retriage adapt`: refit the heads to a site, and use them only if held-out patients fare no worse."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from device import bundles
from device.clinic import Clinic
from device.home import Home
from device.triage import Table
from firmware_bridge.capture import Capture
from models.bundle import Bundle, seal
from models.codes import PHOTO_CLASSES
from tools.dataset import Example, load, read_manifest
from tools.dataset.manifest import patient_fraction
from tools.dataset.reviewed import load_stored, reviewed
from tools.errors import ToolError
from tools.evaluate.cases import Case
from tools.evaluate.cohort import KINDS, Cohort, group
from tools.evaluate.summary import figures
from tools.fitting.cases import Case as Fitted

HELD_OUT = 1 / 3
FEWEST_HELD_OUT = 5
"""Of diseased patients, and of those without disease."""
PARTS = {"oct": "oct", "fundus": "iedss", "uwf": "iedss"}
_MISSES = {"diseased_cleared": "clears", "under_referred": "under-refers"}

Grader = Callable[[Sequence[Example], Bundle], list[Case]]


@dataclass(frozen=True)
class Comparison:
    modality: str
    before: dict[str, Any]
    after: dict[str, Any]


@dataclass(frozen=True)
class Adaptation:
    fitted_on: int
    new_classes: list[str]
    comparisons: list[Comparison]
    refusals: list[str]
    installed: str | None
    """The overlay's hash."""

    def __str__(self) -> str:
        new = f", which adds {', '.join(self.new_classes)}" if self.new_classes else ""
        if self.refusals:
            fate = " ".join(["It is refused, and nothing has changed.", *self.refusals])
        elif self.installed:
            fate = "It is now in use. `retriage bundle rollback` undoes that."
        else:
            fate = "It would be accepted. Run again without --dry-run to use it."
        return f"The adaptation was fitted on {self.fitted_on} captures{new}. {fate}"


def site_images(home: Home, manifest: Path | None, judged: bool) -> tuple[list[Example], Callable[[Example], Capture]]:
    """The examples, and how to load one."""
    listed = read_manifest(manifest) if manifest else []
    if not (judged and home.database.exists()):
        return listed, load
    clinic = Clinic(home)
    pairs = [(example, stored) for example, stored in reviewed(clinic) if stored.has_image]
    kept = {example.path: stored for example, stored in pairs}

    def read(example: Example) -> Capture:
        return load_stored(clinic, kept[example.path]) if example.path in kept else load(example)

    return [*listed, *(example for example, _ in pairs)], read


def held_out(example: Example) -> bool:
    """Drawn from the patient's id alone, so that no later run tests an overlay on the patients who taught it."""
    if example.columns.get("split"):
        return example.split not in ("train", "val")
    return patient_fraction(example.patient, "adapt") < HELD_OUT


def adapt(home: Home, examples: Sequence[Example], grade: Grader, install: bool = True) -> Adaptation:
    current, table = bundles.active(home), Table.load(home)
    stated = {example.patient: held_out(example) for example in examples if example.columns.get("split")}
    kept_back = {example.patient: stated.get(example.patient, held_out(example)) for example in examples}
    _enough([example for example in examples if kept_back[example.patient]], "")
    cases = grade(examples, current)
    held = [case for case in cases if kept_back[case.example.patient]]
    teaching = [case for case in cases if not kept_back[case.example.patient] and _teaches(case)]
    if not teaching:
        raise ToolError(
            "No gradable image is left to adapt on. Leave the `split` column empty, or mark some as `train`."
        )
    by_part = group(teaching, lambda case: PARTS[case.example.modality])
    for name in by_part:
        _enough([case.example for case in held if PARTS[case.example.modality] == name], f" for the {name} model")

    with TemporaryDirectory(dir=home.create().scratch) as folder:
        overlay = _fit(current, by_part, Path(folder))
        again = grade([row for case in held for row in case.slices or (case.example,)], overlay)
        again = [replace(case, result=regraded.result) for case, regraded in zip(held, again, strict=True)]
        before, after = (group(graded, lambda case: case.example.modality) for graded in (held, again))
        comparisons = [
            Comparison(kind, figures(Cohort(before[kind]), table), figures(Cohort(after[kind]), table))
            for kind in before
        ]
        refusals = [reason for comparison in comparisons for reason in objections(comparison)]
        if lost := sorted(_taught(current) - _taught(overlay)):
            refusals.append(
                f"It would forget {', '.join(lost)}. Include the images that taught the current adaptation."
            )
        installed = bundles.install_overlay(home, Path(folder)).hash if install and not refusals else None
    return Adaptation(len(teaching), sorted(_taught(overlay) - _taught(current)), comparisons, refusals, installed)


def objections(comparison: Comparison) -> Iterator[str]:
    """Counts, not significance: with a clinic's few patients, one more miss is all the warning there will be."""

    def counts(section: str, measure: str) -> tuple[int, int]:
        before, after = (side[section][measure] for side in (comparison.before, comparison.after))
        return (before.count, after.count) if before else (0, 0)

    kind = KINDS[comparison.modality]
    for measure, verb in _MISSES.items():
        before, after = counts("clinic", measure)
        if after > before:
            yield f"On {kind} it {verb} {after} diseased eyes with no flag, against {before} now."
    # More work must be paid for, in fewer misses or in as many more right calls.
    missed, right = counts("clinic", "diseased_cleared"), counts("overall", "accuracy")
    if missed[1] >= missed[0] and right[1] < right[0]:  # such as referrals that became mere flags
        yield f"On {kind} it gets {right[1]} captures right, against {right[0]} now, and misses no fewer."
    before, after = counts("clinic", "workload")
    if missed[1] >= missed[0] and after - before > max(right[1] - right[0], 0):
        yield f"On {kind} it flags or refers {after} captures, against {before} now, and misses no fewer."


def _fit(current: Bundle, by_part: dict[str, list[Case]], folder: Path) -> Bundle:
    """Always from the parent, so that adaptations do not pile up. A model with no new images keeps the one it has."""
    parent = current.parent or current
    parts = {name: part for name, part in current.manifest.parts.items() if current.parent and name not in by_part}
    for name in parts:
        shutil.copytree(current.folder / name, folder / name)
    for name, cases in by_part.items():
        fitted = [
            Fitted(case.example, features) for case in cases if (features := case.result.reading.features) is not None
        ]
        parts[name] = import_module(f"tools.fitting.{name}").refit(parent, fitted, folder)
    return seal(folder, parts, f"{parent.manifest.version}+site", parent)


def _teaches(case: Case) -> bool:
    reading = case.result.reading
    if case.example.modality == "oct" and not case.example.labels:
        return False
    return reading.features is not None and PARTS.get(reading.modality or "") == PARTS[case.example.modality]


def _enough(held: Sequence[Example], which: str) -> None:
    diseased = {example.patient for example in held if example.diseases}
    well = {example.patient for example in held if _is_negative(example)}
    if min(len(diseased), len(well)) < FEWEST_HELD_OUT:
        raise ToolError(
            f"Too few patients are held out to test an adaptation{which}: {len(diseased)} with disease and "
            f"{len(well)} without. It takes {FEWEST_HELD_OUT}, so label {4 * FEWEST_HELD_OUT} or more of each."
        )


def _is_negative(example: Example) -> bool:
    """An image that nobody assessed is not known to be free of disease."""
    return not example.diseases and any(map(example.assessed, PHOTO_CLASSES))


def _taught(bundle: Bundle) -> set[str]:
    return {
        f"{code} ({name})"
        for name, part in bundle.parts.items()
        for code, evidence in part.evidence.items()
        if evidence.training_images
    }
