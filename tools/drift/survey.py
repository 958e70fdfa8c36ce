"""What is watched, for each kind of picture."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import TypeVar

from device.clinic import Clinic
from device.errors import DeviceError
from device.visit import Stored
from models.bundle import Bundle
from models.reading import Reading
from tools.dataset.reviewed import reviewed
from tools.drift.appearance import Appearance
from tools.drift.signals import Signal, Worse, rate, spread, tail

PAST_DAYS = 180
MOST_PICTURES = 60  # of each period, since each must be decoded
UNGRADABLE = -1.0
"""The quality of a capture that could not be graded."""

LENS = "Clean the lens, check the focus and the room's light, and watch a few captures being taken."
CAMERA = (
    "Check whether the camera, its software or its export settings changed. "
    "If so, run `retriage evaluate` on labelled images from it before trusting the results."
)
MIX = "If the patients are the same kind as before, have a specialist check a sample of these results."
REVIEW = "Run `retriage evaluate` on labelled images, and consider `retriage adapt`."

_T = TypeVar("_T")


@dataclass(frozen=True)
class Periods:
    """Captures of one kind, oldest first."""

    recent: Sequence[Stored]
    past: Sequence[Stored]

    def values(self, value: Callable[[Stored], _T | None], latest: int | None = None) -> tuple[list[_T], list[_T]]:
        """From each visit's first capture that has one, since a retake would hide what made it necessary."""

        def of(captures: Iterable[Stored]) -> list[_T]:
            visits: dict[str, list[Stored]] = {}
            for one in captures:
                visits.setdefault(one.case, []).append(one)
            firsts = (
                next((v for v in map(value, visit) if v is not None), None) for visit in reversed(visits.values())
            )
            return list(islice((first for first in firsts if first is not None), latest))[::-1]

        return of(self.recent), of(self.past)


def survey(clinic: Clinic, bundle: Bundle, days: int) -> dict[str, list[Signal]]:
    """The signals of each kind of picture that was taken in the last `days`."""
    start = clinic.cases.now() - timedelta(days)
    earliest = start - timedelta(PAST_DAYS)
    captures = clinic.cases.captures_where("received >= ? AND status != 'unreadable'", earliest.timestamp())
    agrees = {
        stored.id: {finding.code for finding in stored.result.reading.findings} == set(example.diseases)
        for example, stored in reviewed(clinic, earliest)
    }
    found = {}
    for modality, taken in _by_modality(captures).items():
        periods = Periods(*([one for one in taken if (one.received_at >= start) == late] for late in (True, False)))
        if periods.recent:
            part = bundle.parts.get("oct" if modality == "oct" else "iedss")
            found[modality] = [
                *results(periods, part.reference if part else {}, bundle.hash),
                *pictures(periods, partial(_appearance, clinic)),
                rate("Reviewer agrees", *periods.values(lambda one: agrees.get(one.id)), "lower", REVIEW),
            ]
    return found


def results(periods: Periods, reference: Mapping[str, Sequence[float]], bundle: str) -> Iterator[Signal]:
    def judged(value: Callable[[Reading], _T | None]) -> tuple[list[_T], list[_T]]:
        """What the model makes of a picture compares only under one bundle."""
        return periods.values(
            lambda one: value(one.result.reading) if one.result.urgency and one.result.bundle == bundle else None
        )

    quality = periods.values(lambda one: UNGRADABLE if one.result.reading.retake else one.result.reading.quality)
    unfamiliarity = judged(lambda reading: reading.unfamiliarity)
    if deciles := reference.get("quality"):
        yield tail("Quality in the bundle's worst tenth", [value < deciles[1] for value in quality[0]], LENS)
    if deciles := reference.get("unfamiliarity"):
        beyond = [value > deciles[-2] for value in unfamiliarity[0]]
        yield tail("Unfamiliarity in the bundle's worst tenth", beyond, CAMERA)
    yield spread("Quality", *quality, "lower", LENS)
    yield rate("Ungradable", *periods.values(lambda one: one.result.status == "ungradable"), "higher", LENS)
    yield spread("Unfamiliarity", *unfamiliarity, "higher", CAMERA)
    yield rate("Flagged unfamiliar", *judged(_flagged_unfamiliar), "higher", CAMERA)

    findings = judged(lambda reading: {finding.code for finding in reading.findings})
    yield rate("Nothing found", [not one for one in findings[0]], [not one for one in findings[1]], "either", MIX)
    for code in sorted(set().union(*findings[0], *findings[1])):
        now, before = ([code in one for one in period] for period in findings)
        yield rate(f"{code} found", now, before, "either", MIX)


def pictures(periods: Periods, look: Callable[[Stored], Appearance | None]) -> Iterator[Signal]:
    looks = periods.values(look, MOST_PICTURES)
    watched: tuple[tuple[str, str, Worse, str], ...] = (
        ("Sharpness", "sharpness", "lower", f"{LENS} A different camera can look like this too."),
        ("Grain", "sharpness", "higher", CAMERA),
        ("Brightness", "brightness", "either", CAMERA),
        ("Width in pixels", "width", "either", CAMERA),
        ("Height in pixels", "height", "either", CAMERA),
    )
    for name, figure, worse, advice in watched:
        now, before = ([getattr(one, figure) for one in period] for period in looks)
        yield spread(name, now, before, worse, advice)


def _by_modality(captures: Sequence[Stored]) -> dict[str, list[Stored]]:
    """A picture too poor to recognise counts with the last that was, or a failing camera would vanish."""
    kinds: dict[str, list[Stored]] = {}
    kind: str = next(filter(None, (one.result.reading.modality for one in captures)), "unknown")
    for one in captures:
        kind = one.result.reading.modality or kind
        kinds.setdefault(kind, []).append(one)
    return kinds


def _flagged_unfamiliar(reading: Reading) -> bool:
    return any(flag.name == "unfamiliar" for flag in reading.flags)


def _appearance(clinic: Clinic, stored: Stored) -> Appearance | None:
    try:
        return (
            Appearance.of(clinic.store.images.frame(stored.id, stored.result.reading.frame))
            if stored.has_image
            else None
        )
    except DeviceError:  # retention has just deleted it
        return None
