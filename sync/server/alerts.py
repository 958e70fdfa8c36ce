"""Tells a webhook about emergencies, overdue cases and silent sites: at least once each, with no clinical detail."""

import logging
import threading
from datetime import timedelta
from typing import Any

import httpx
from sqlalchemy import Connection, func, select

from sync.errors import SyncError
from sync.server.centre import Centre, now
from sync.server.fleet import SILENT
from sync.server.tables import alerts, cases, devices, sites
from sync.transport import is_loopback

EVERY = 10
LEASE = timedelta(minutes=1)
"""How long one worker has to deliver an alert before any may try again."""
MOST = 50
WORDS = {"emergency": "Emergency at", "overdue": "Review overdue for", "silent": "No contact from"}

log = logging.getLogger(__name__)


def check_url(webhook: str) -> None:
    try:
        url = httpx.URL(webhook)
    except httpx.InvalidURL as error:
        raise SyncError(f"The webhook is not a web address: {error}.") from error
    if not (url.host and (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.host)))):
        raise SyncError("The webhook's address must start with https://.")


def watch(centre: Centre, webhook: str, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            if send(centre, webhook):
                continue
        except Exception as error:  # its text may hold the webhook's secret address
            log.warning("An alert was not delivered, and will be tried again: %s", type(error).__name__)
        stop.wait(EVERY)


def send(centre: Centre, webhook: str) -> int:
    """Returns how many alerts were delivered."""
    with centre.read() as db:
        due = dict(list(_due(db).items())[:MOST])
    if not due:
        return 0
    with centre.write() as db:
        claim = centre.insert(alerts).values(
            [{"subject": name, "at": now(), "delivered": False} for name in sorted(due)]
        )
        lapsed = ~alerts.c.delivered & (alerts.c.at < now() - LEASE)
        claim = claim.on_conflict_do_update(index_elements=["subject"], set_={"at": now()}, where=lapsed)
        claimed = set(db.scalars(claim.returning(alerts.c.subject)))
    if mine := [alert for subject, alert in due.items() if subject in claimed]:
        text = "\n".join(f"{WORDS[alert['kind']]} {alert['site']}: {alert['path']}" for alert in mine)
        httpx.post(webhook, json={"text": text, "alerts": mine}, timeout=20, trust_env=False).raise_for_status()
        with centre.write() as db:
            db.execute(alerts.update().where(alerts.c.subject.in_(claimed)).values(delivered=True))
    return len(mine)


def _due(db: Connection) -> dict[str, dict[str, str]]:
    def taken(subject: Any) -> Any:
        held = alerts.c.delivered | (alerts.c.at >= now() - LEASE)
        return select(alerts.c.subject).where(alerts.c.subject == subject, held).exists()

    found = {}
    conditions = {
        "emergency": (cases.c.rank == 0) & (cases.c.received > now() - timedelta(days=7)),
        "overdue": (cases.c.waiting == True) & (cases.c.wanted == "flagged") & (cases.c.due < now().date()),  # noqa: E712
    }
    for kind, condition in conditions.items():
        query = select(sites.c.name, cases.c.site, cases.c.uid).join(sites)
        for name, site, uid in db.execute(query.where(condition, ~taken(f"{kind} " + cases.c.uid)).limit(MOST)):
            found[f"{kind} {uid}"] = {"kind": kind, "site": name, "path": f"/cases/{site}/{uid}"}
    contact = func.max(devices.c.last_contact)
    query = select(sites.c.name, sites.c.id, contact).join(devices).where(~devices.c.revoked).group_by(sites.c.id)
    for name, site, last in db.execute(query.having(contact < now() - SILENT)).all():
        if not db.scalar(select(taken(subject := f"silent {site} {last.isoformat()}"))):
            found[subject] = {"kind": "silent", "site": name, "path": "/fleet"}
    return found
