"""Sync as the commands, the screen and the station process use it."""

import logging
import random
import secrets
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import httpx
from filelock import FileLock

from device.clinic import Clinic
from device.errors import DeviceError
from device.home import Home
from device.outbox import Outbox
from device.store import Store
from sync.bookkeeping import Report
from sync.client import Client
from sync.envelopes import Application, sha256
from sync.errors import LinkDownError, RefusedError, SyncError
from sync.link import NOT_ENROLLED, Link
from sync.transport import Transport, checked_url, is_loopback

ATTEMPTS = 5
LONGEST_BACKOFF = 120
POLL_IDLE, POLL_FOR_VERDICT, POLL_LOOPBACK = 300, 30, 2
RETRY_SET_ASIDE = 24 * 3600

log = logging.getLogger(__name__)


def backoff(failures: int, first: float = 2) -> float:
    """Seconds to wait. The jitter keeps a region's stations from returning all at once."""
    return random.uniform(0.5, 1) * min(first * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF)


def enrol(home: Home, url: str, code: str, ca: Path | None = None) -> str:
    """Join a centre. Returns the name of the site."""
    url, authority = checked_url(url), read_text(ca) if ca else None
    if len(code.strip()) > 64:
        raise SyncError("That is too long for an enrolment code, which looks like 7K3M-Q2XD-9FHT-B4WN.")
    with closing(Store(home)) as store:
        # The same code gives the same token, so that asking again works when the centre's answer was lost.
        with store.transaction():
            seed = store.state.get("enrolment") or secrets.token_hex(32)
            store.state.set("enrolment", seed)
        token = sha256(seed + url + "".join(filter(str.isalnum, code.upper())))
        with closing(Transport(url, token, authority)) as transport:
            try:
                welcome = transport.enrol(Application(code=code.strip(), token=token))
            except RefusedError as error:
                raise SyncError(f"No centre takes enrolments at {url}. Check the address.") from error
        join(store, Link(url=url, ca=authority, token=token, welcome=welcome, online=True))
    return welcome.site


def join(store: Store, link: Link) -> None:
    """Nothing shows what a centre holds of a device that it has just met, so everything is queued again."""
    with FileLock(store.home.sync_lock, mode=0o600), store.transaction():
        old = Link.load(store)
        if old and old.welcome.public_key != link.welcome.public_key:
            store.execute("DELETE FROM outbox WHERE kind = 'verdict'")  # another centre sealed them
        Outbox(store).requeue_except([])
        link.save(store)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SyncError(f"Cannot read {path}: {error.strerror}.") from error


def sync_once(home: Home) -> Report:
    """Gives up only after several attempts in a row have got nowhere."""
    clinic = Clinic(home)
    with closing(clinic.store), closing(Client(clinic, Link.require(clinic.store))) as client:
        failures = 0
        while True:
            queued, requests = clinic.outbox.queued(), client.requests
            try:
                client.run()
                return client.report
            except LinkDownError as error:
                advanced = clinic.outbox.queued() < queued or client.requests > requests + 1
                failures = 0 if advanced else failures + 1
                if failures == ATTEMPTS or isinstance(error.__cause__, httpx.TimeoutException):
                    raise
                time.sleep(backoff(failures, first=0.1))


def worker(home: Home, stop: threading.Event) -> None:
    """Sync whenever the link is up, until `stop` is set."""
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


@dataclass(frozen=True)
class ServerCheck:
    enrolled: bool
    ok: bool
    message: str
    clock_skew: float | None = None
    """Seconds by which this machine's clock is ahead of the centre's."""


def check(home: Home) -> ServerCheck:
    """Ask the centre whether it knows this device. Sends no record."""
    try:
        with closing(Store(home)) as store:
            link = Link.load(store)
        if link is None:
            return ServerCheck(False, False, NOT_ENROLLED)
        if link.url is None:
            return ServerCheck(True, True, f"Enrolled as {link.site}; results travel by file.")
        with closing(Transport(link.url, link.token, link.ca, httpx.Timeout(10))) as transport:
            reply = transport.ping()
    except SyncError as error:
        return ServerCheck(True, False, str(error))
    skew = datetime.now(timezone.utc) - reply.time.replace(tzinfo=timezone.utc)
    return ServerCheck(True, True, f"{link.url} knows this station as {reply.site}.", skew.total_seconds())
