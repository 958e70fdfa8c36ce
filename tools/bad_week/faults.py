"""What goes wrong, and when. The seed fixes the plan; where each fault lands depends on the machine's pace too."""

import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

from device.status import totals
from tools.bad_week.patients import Patient
from tools.bad_week.processes import Supervised
from tools.bad_week.rig import Rig

KILLS = ("station killed", "server killed", "decoder killed")
OUTAGES = {
    "station's disk full": None,
    "server's disk full": None,
    "serial link unplugged": "serial",
    "share dropped": "folder",
    "network down": None,
}
"""Each with the route that must be in use for it to matter."""
JUMP = "clock jumped"
JUMPS = (-120, 86_400, -3600, 400 * 86_400, -120, -800 * 86_400, 3600, 400 * 86_400)
VISITS_AN_OUTAGE = 20
CUTS = 0.05
"""The share of requests that are cut even while the network is up."""


@dataclass(frozen=True)
class Fault:
    kind: str
    visit: int
    delay: float
    """Seconds after that visit begins."""
    seconds: float = 0
    """How long an outage lasts, or how far the clock jumps."""
    room: int = 0
    """The bytes of a file that a full disk still takes."""


def last_third(visits: int) -> int:
    """From this visit on neither process is killed, so that a leak has time to show."""
    return visits - visits // 3


def plan(patients: Sequence[Patient], kills: int, chance: random.Random) -> list[Fault]:
    count, stormy = max(len(patients) // VISITS_AN_OUTAGE, 1), last_third(len(patients))
    faults = [Fault(KILLS[n % len(KILLS)], chance.randrange(stormy), chance.uniform(0, 1.5)) for n in range(kills)]
    for kind, route in OUTAGES.items():
        visits = [patient.number for patient in patients if route in (None, patient.route)]
        for visit in chance.sample(visits, count):
            room = chance.choice([0, 20_000, 200_000])
            faults.append(Fault(kind, visit, chance.expovariate(5), chance.uniform(1, 5), room))
    for n in range(count):
        visit = (2 * n + 1) * len(patients) // (2 * count)
        faults.append(Fault(JUMP, visit, chance.expovariate(5), JUMPS[n % len(JUMPS)]))
    return faults


class Saboteur:
    """Faults of one kind take turns. Those of different kinds overlap."""

    def __init__(self, rig: Rig, faults: Sequence[Fault]) -> None:
        self.done: Counter[str] = Counter()
        self._rig, self._faults, self._over = rig, faults, threading.Event()
        self._hands: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        self._begun: list[tuple[str, Future[None]]] = []
        rig.link.cuts = CUTS

    def begin(self, visit: int) -> None:
        for fault in self._faults:
            if fault.visit == visit:
                self._begun.append((fault.kind, self._hands[fault.kind].submit(self._inject, fault)))

    def wait_for(self, *kinds: str) -> None:
        for kind, future in self._begun:
            if kind in kinds:
                future.result()

    def close(self) -> None:
        """Leaves everything working."""
        self._over.set()
        self.wait_for(*self._hands)
        for hand in self._hands.values():
            hand.shutdown()
        self._rig.link.cuts = 0
        self._rig.clock.put_right()

    def _inject(self, fault: Fault) -> None:
        rig = self._rig
        if self._over.wait(fault.delay):
            return
        happened = True
        match fault.kind:
            case "station killed":
                happened = self._until(rig.station.kill)
            case "server killed":
                happened = self._until(rig.server.kill)
            case "decoder killed":
                happened = self._kill_decoder()
            case "station's disk full":
                self._fill_disk(rig.station, fault)
            case "server's disk full":
                self._fill_disk(rig.server, fault)
            case "serial link unplugged":
                rig.board.unplug()
                self._over.wait(fault.seconds)
                rig.board.plug_in()
            case "share dropped":
                with rig.share.dropped(mount_point_stays=self.done[fault.kind] % 2 == 0):
                    self._over.wait(fault.seconds)
            case "network down":
                rig.link.cuts = 1
                self._over.wait(fault.seconds)
                rig.link.cuts = CUTS
            case _:
                rig.clock.jump(int(fault.seconds))
        self.done[fault.kind] += happened

    def _fill_disk(self, process: Supervised, fault: Fault) -> None:
        process.limit_files(fault.room)
        self._over.wait(fault.seconds)
        process.limit_files(None)

    def _kill_decoder(self) -> bool:
        """Once for each file: one that kills every decoder is rightly given up."""
        if not self._until(self._kill_busy_decoder):
            return False
        stored = totals(self._rig.clinic)["captures"]
        self._until(lambda: totals(self._rig.clinic)["captures"] > stored + 1)
        return True

    def _kill_busy_decoder(self) -> bool:
        """It is idle nearly all the time, and a kill then would prove little."""
        with suppress(psutil.Error):
            if child := self._rig.station.child():
                while not self._over.wait(0.005):
                    if (state := child.status()) == psutil.STATUS_RUNNING:
                        child.kill()
                        return True
                    if state == psutil.STATUS_ZOMBIE:  # its station was killed, and in a container nobody may reap it
                        break
        return False

    def _until(self, done: Callable[[], bool]) -> bool:
        while not self._over.is_set():
            if done():
                return True
            time.sleep(0.1)
        return False
