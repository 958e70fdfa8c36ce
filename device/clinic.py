"""One handle on a station's records."""

from collections.abc import Callable
from datetime import datetime

from device.cases import Cases, local_time
from device.home import Home
from device.outbox import Outbox
from device.reception import Reception
from device.store import Store
from device.tray import Tray
from device.triage import Current
from device.visits import Visits
from device.worklist import Worklist
from firmware_bridge import uptime


class Clinic:
    """Safe to share between threads, and to open in several processes at once."""

    def __init__(self, home: Home, now: Callable[[], datetime] = local_time) -> None:
        self.home = home
        self.opened = uptime.now()
        self.store = Store(home)
        self.table = Current(home)
        self.cases = Cases(self.store, self.table, now)
        self.visits = Visits(self.cases)
        self.tray = Tray(self.cases)
        self.reception = Reception(self.cases)
        self.worklist = Worklist(self.cases)
        self.outbox = Outbox(self.store)
