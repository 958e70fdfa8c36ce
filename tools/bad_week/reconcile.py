"""Compares what the cameras sent with what the station and the centre hold."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise

from sqlalchemy import Connection, select

from device.clinic import Clinic
from device.errors import DeviceError
from device.intake import EYES, patient_key
from device.outbound.records import CaseRevision
from device.visit import Stored
from sync.server import tables
from sync.server.centre import Centre, sqlite_url
from tools.bad_week.patients import MARKERS, Patient, exposure_in, whose
from tools.bad_week.processes import Usage
from tools.bad_week.rig import Places

MOST_MEGABYTES, MOST_KILOBYTES_A_CAPTURE, MOST_HANDLES = 20, 50, 5
FEWEST_SAMPLES, PERIODS = 100, 10


@dataclass
class Evidence:
    """What the drill saw for itself. The rest is in the folders."""

    places: Places
    patients: Sequence[Patient]
    acknowledged: Sequence[int] = ()
    by_hand: Mapping[str, int] = field(default_factory=dict)
    faults: Mapping[str, int] = field(default_factory=dict)
    wire: bytes = b""
    usage: dict[str, list[Usage]] = field(default_factory=dict)
    mishaps: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Tally:
    name: str
    counted: str
    discrepancies: list[str]


def reconcile(evidence: Evidence) -> list[Tally]:
    clinic = Clinic(evidence.places.home)
    with closing(clinic.store), closing(Centre(sqlite_url(evidence.places.centre))) as centre, centre.read() as db:
        results = _by_exposure(clinic)
        taken = [(one, exposure) for exposure in evidence.acknowledged for one in results.get(exposure, ())]
        return [
            _results(evidence, results),
            _patients(evidence, clinic, taken),
            _revisions(clinic, db),
            _images(evidence, db, taken),
            _verdicts(clinic, db),
            _identifiers(evidence, clinic),
            _health(evidence, clinic, db),
            *(_flatness(name, samples) for name, samples in evidence.usage.items()),
        ]


def _by_exposure(clinic: Clinic) -> dict[int | None, list[Stored]]:
    """Under None, the results that have no picture."""
    results: dict[int | None, list[Stored]] = defaultdict(list)
    for capture in clinic.cases.captures_where("1"):
        try:
            results[exposure_in(clinic.store.images.frame(capture.id))].append(capture)
        except DeviceError:
            results[None].append(capture)
    return dict(results)


def _results(evidence: Evidence, results: Mapping[int | None, Sequence[Stored]]) -> Tally:
    sent = set(evidence.acknowledged)
    wrong = [f"Exposure {one} has {n} results." for one in sorted(sent) if (n := len(results.get(one, ()))) != 1]
    statuses: Counter[str] = Counter()
    for exposure, captures in results.items():
        for capture in captures:
            statuses[capture.result.status] += 1
            if exposure not in sent or capture.result.status == "unreadable":
                wrong.append(f"Capture {capture.id[:8]} is of no sound file that was sent: {capture.result.message}")
    return Tally("results", f"{len(sent):,} captures acknowledged: {_listed(statuses)}", wrong)


def _patients(evidence: Evidence, clinic: Clinic, taken: Sequence[tuple[Stored, int]]) -> Tally:
    wrong = []
    for capture, exposure in taken:
        patient, eye = whose(exposure, evidence.patients)
        filed = clinic.store.value("SELECT patient FROM cases WHERE id = ?", [capture.case])
        if (filed, capture.eye) != (patient_key(patient.id), eye):
            wrong.append(f"The {eye} eye of {patient.id} is filed as the {capture.eye} eye of {filed}.")
    ways = {"filed by their id": len(taken) - sum(evidence.by_hand.values()), **evidence.by_hand}
    return Tally("patient and eye", _listed(ways), wrong)


def _revisions(clinic: Clinic, db: Connection) -> Tally:
    parse = CaseRevision.model_validate_json
    made = {row[0]: parse(row[1]) for row in clinic.store.rows("SELECT id, payload FROM outbox WHERE kind = 'case'")}
    held = [parse(body) for body in db.scalars(select(tables.revisions.c.body))]
    wrong = list(_differences("revision", "the centre", [*made], [one.revision for one in held]))
    wrong += [f"Revision {one.revision[:8]} changed on its way." for one in held if made.get(one.revision, one) != one]
    heads = {uid: made.get(head) for uid, head in db.execute(select(tables.cases.c.uid, tables.cases.c.head))}
    for visit in clinic.cases.where("revision IS NOT NULL"):
        head = heads.get(visit.id)
        shown = head and (head.revision, {(one.capture, one.eye) for one in head.captures})
        if shown != (visit.revision, {(one.id, one.eye) for one in visit.captures}):
            wrong.append(f"The centre does not show case {visit.id[:8]} as the station does.")
    wrong += [f"The {entry.kind} {entry.id[:8]} was set aside: {entry.reason}" for entry in clinic.outbox.rejected()]
    return Tally("revisions", f"{len(made):,} made, {len(held):,} at the centre", wrong)


def _images(evidence: Evidence, db: Connection, taken: Sequence[tuple[Stored, int]]) -> Tally:
    due = [
        capture.id
        for capture, exposure in taken
        if whose(exposure, evidence.patients)[0].consent and capture.result.reading.modality
    ]
    held = list(db.scalars(select(tables.images.c.capture)))
    wrong = list(_differences("image", "the centre", due, held))
    return Tally("images", f"{len(due):,} with consent, {len(held):,} at the centre", wrong)


def _verdicts(clinic: Clinic, db: Connection) -> Tally:
    given = [row.revision + row.uid for row in db.execute(select(tables.verdicts))]
    back = clinic.store.column('SELECT id || "case" FROM verdicts')
    wrong = list(_differences("verdict", "the station", given, back))
    return Tally("verdicts", f"{len(given):,} given, {len(back):,} back", wrong)


def _identifiers(evidence: Evidence, clinic: Clinic) -> Tally:
    places = evidence.places
    files = (*places.centre.rglob("*"), places.log("station"), places.log("server"))
    searched = {"the wire": evidence.wire} | {path.name: path.read_bytes() for path in files if path.is_file()}
    wrong = [f"{marker} is in {name}." for name, data in searched.items() for marker in markers_in(data)]
    last = clinic.store.value("SELECT id FROM outbox WHERE kind = 'case' AND state = 'sent' ORDER BY rowid DESC")
    if last and f'"revision":"{last}"'.encode() not in evidence.wire:
        wrong.append("The wire could not be read, so it was not searched.")
    size = sum(map(len, searched.values())) / 1e6
    return Tally("identifiers", f"{size:,.1f} MB searched: the wire, the centre's files and the logs", wrong)


def markers_in(data: bytes, markers: Sequence[str] = MARKERS) -> list[str]:
    """In any letter case, as UTF-8, UTF-16 or hexadecimal."""
    upper = data.upper()
    return [
        marker
        for marker in markers
        if any(
            form in upper
            for form in (marker.encode(), marker.encode("utf-16-le"), marker.encode().hex().upper().encode())
        )
    ]


def _health(evidence: Evidence, clinic: Clinic, db: Connection) -> Tally:
    wrong = list(evidence.mishaps)
    checks = {
        "station": clinic.store.value("PRAGMA integrity_check(1)"),
        "centre": db.exec_driver_sql("PRAGMA integrity_check(1)").scalar(),
    }
    wrong += [f"The {name}'s database is damaged: {answer}" for name, answer in checks.items() if answer != "ok"]
    if crashes := evidence.places.log("station").read_bytes().count(b"Traceback"):
        wrong.append(f"The station's log has {crashes} tracebacks.")
    return Tally("health", "both databases, the processes' exits and the station's log", wrong)


def _flatness(process: str, samples: Sequence[Usage]) -> Tally:
    """The first third is left out, since caches fill then."""
    name, third = f"{process}'s growth", len(samples) // 3
    if len(samples) < FEWEST_SAMPLES:
        return Tally(name, "not measured: that takes 300 visits", [])
    parts = samples[third:-third], samples[-third:]
    megabytes = [min(one.megabytes for one in part) for part in parts]  # work in hand only adds to it
    handles = [statistics.median_low(one.handles for one in part) for part in parts]  # an outage closes some
    wrong = [f"Memory grew by over {MOST_MEGABYTES} MB."] * (megabytes[1] - megabytes[0] > MOST_MEGABYTES)
    wrong += [f"Open files grew by over {MOST_HANDLES}."] * (handles[1] - handles[0] > MOST_HANDLES)
    if (rate := _kilobytes_a_capture(samples)) > MOST_KILOBYTES_A_CAPTURE:
        wrong.append(f"Memory grew steadily, by over {MOST_KILOBYTES_A_CAPTURE} kB a capture.")
    counted = "{:.0f} to {:.0f} MB, {} kB a capture, {} to {} open files".format(*megabytes, round(rate), *handles)
    return Tally(name, counted, wrong)


def _kilobytes_a_capture(samples: Sequence[Usage]) -> float:
    """A leak raises every period's lowest memory. The first photo or volume raises one, which the median ignores."""
    visits = len(samples) // PERIODS
    lowest = [min(one.megabytes for one in samples[n * visits : (n + 1) * visits]) for n in range(PERIODS)]
    return 1000 * statistics.median(after - before for before, after in pairwise(lowest)) / (visits * len(EYES))


def _differences(kind: str, holder: str, due: Sequence[str], held: Sequence[str]) -> Iterator[str]:
    yield from (f"The {kind} {name[:8]} is missing at {holder}." for name in Counter(due) - Counter(held))
    yield from (f"The {kind} {name[:8]} is one too many at {holder}." for name in Counter(held) - Counter(due))


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
