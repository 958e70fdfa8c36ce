"""The station's own thread, which syncs whenever the link is up."""

import logging
import random
import threading
import time
from contextlib import closing

import httpx

from device.clinic import Clinic
from device.errors import DeviceError
from device.home import Home
from sync.client import Client
from sync.errors import SyncError
from sync.link import Link
from sync.transport import is_loopback

LONGEST_BACKOFF = 120
POLL_IDLE, POLL_FOR_VERDICT, POLL_LOOPBACK = 300, 30, 2
RETRY_SET_ASIDE = 24 * 3600

log = logging.getLogger(__name__)


def backoff(failures: int, first: float = 2) -> float:
    """Seconds to wait. The jitter keeps a region's stations from returning all at once."""
    return random.uniform(0.5, 1) * min(first * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)


def run(home: Home, stop: threading.Event) -> None:
    """Until `stop` is set."""
    while not stop.is_set():
        try:
            clinic = Clinic(home)
            with closing(clinic.store):
                while not stop.is_set():
                    link = Link.load(clinic.store)
                    if link and link.url:
                        _keep_syncing(clinic, link, stop)
                    stop.wait(1)
        except DeviceError as error:
            log.warning("Sync is paused: %s", error)
        except Exception:
            log.exception("Sync failed")
        stop.wait(30)


def _keep_syncing(clinic: Clinic, link: Link, stop: threading.Event) -> None:
    """Returns when the station stops or enrols again."""
    failures, due, retry_due = 0, 0.0, 0.0
    with closing(Client(clinic, link)) as client:
        while not stop.is_set() and Link.require(clinic.store).token == link.token:
            if time.monotonic() >= retry_due:  # the centre may have been updated since
                clinic.outbox.retry_rejected()
                retry_due = time.monotonic() + RETRY_SET_ASIDE
            if time.monotonic() >= due or (not failures and clinic.outbox.queued()):
                requests = client.requests
                try:
                    client.run(stop.is_set)
                    failures, due = 0, time.monotonic() + _poll_interval(clinic, link)
                except SyncError as error:
                    if not failures:
                        log.warning("Sync failed: %s", error)
                    failures = 1 if client.requests > requests + 1 else failures + 1
                    due = time.monotonic() + backoff(failures)
            stop.wait(0.5)


def _poll_interval(clinic: Clinic, link: Link) -> float:
    if is_loopback(httpx.URL(link.url or "").host):
        return POLL_LOOPBACK
    waiting = clinic.store.value("SELECT 1 FROM cases WHERE review = 'waiting' LIMIT 1")
    return random.uniform(0.8, 1.2) * (POLL_FOR_VERDICT if waiting else POLL_IDLE)
