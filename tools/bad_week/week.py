"""Runs the week, lets everything settle, and hands over the evidence."""

import random
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from sqlalchemy import func, select

from device.settings import Storage
from device.status import status
from sync.errors import SyncError
from sync.server import tables
from sync.server.local import answer_flagged
from tools.bad_week.faults import JUMP, KILLS, OUTAGES, Saboteur, last_third, plan
from tools.bad_week.patients import ROUTES, draw_patients
from tools.bad_week.reconcile import Evidence
from tools.bad_week.rig import Places, Rig
from tools.bad_week.technician import StalledError, Technician, wait

VISITS_A_REVIEW = 5


def live_through(
    folder: Path, sources: Sequence[Path], visits: int, kills: int, seed: int, progress: Callable[[int, int], None]
) -> Evidence:
    """In an empty `folder`, replaying `sources` two to a patient or, with none, drawn phantoms."""
    chance = random.Random(seed)
    patients = draw_patients(visits, chance)
    evidence = Evidence(Places(folder), patients)
    with ExitStack() as stack:
        rig = Rig(evidence.places, seed, stack)
        technician = Technician(rig, patients, sources, folder)
        processes = {"station": rig.station, "server": rig.server}
        saboteur = Saboteur(rig, plan(patients, kills, chance))
        try:
            with closing(saboteur):
                wait(lambda: _is_ready(rig) or rig.station.deaths, "the station to start")
                if rig.station.deaths:
                    raise StalledError("The station does not start. Run `retriage doctor`.")
                for patient in patients:
                    if patient.number == last_third(visits):
                        saboteur.wait_for("station killed", "server killed")
                    technician.see(patient, saboteur.begin)
                    if patient.number >= last_third(visits):
                        for name, process in processes.items():
                            evidence.usage.setdefault(name, []).extend(filter(None, [process.usage()]))
                    if patient.number % VISITS_A_REVIEW == 0:
                        _review(rig)
                    progress(patient.number + 1, visits)
                saboteur.wait_for(*OUTAGES, JUMP)
            _settle(rig, technician)
        except StalledError as stall:
            evidence.mishaps.append(str(stall))
    evidence.acknowledged, evidence.by_hand = technician.acknowledged, technician.by_hand
    evidence.faults = {kind: saboteur.done[kind] for kind in (*KILLS, *OUTAGES, JUMP)} | {"request cut": rig.link.cut}
    evidence.wire = rig.link.overheard()
    for name, process in processes.items():
        evidence.mishaps += [f"The {name} ended by itself, with status {code}." for code in process.deaths]
    return evidence


def _is_ready(rig: Rig) -> bool:
    activity = status(rig.clinic, Storage()).activity
    return bool(activity.backend) and [camera.condition for camera in activity.cameras] == ["ready"] * len(ROUTES)


def _review(rig: Rig) -> int:
    with suppress(SyncError):  # the clinic changed that visit meanwhile
        return answer_flagged(rig.centre)
    return 0


def _settle(rig: Rig, technician: Technician) -> None:
    def drain() -> None:
        wait(lambda: not (status(rig.clinic, Storage()).waiting or rig.clinic.outbox.queued()), "the outbox to empty")

    technician.wait_for_results()
    technician.sort_tray()
    rig.clinic.visits.pass_time()
    drain()
    while _review(rig):
        pass
    with rig.centre.read() as db:
        given = db.scalar(select(func.count()).select_from(tables.verdicts))
    wait(lambda: rig.clinic.store.value("SELECT count(*) FROM verdicts") >= given, "the verdicts to come back")
    drain()
