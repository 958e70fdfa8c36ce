"""The queue of records for the centre. A row stays after it is sent, in case the centre is restored without it."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from device.outbound.records import (
    URGENCIES,
    CaptureRevision,
    ImageRecord,
    Record,
    Tombstone,
    Urgency,
    Verdict,
    VisitRevision,
)

SCHEMA = """
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY,
    revision TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    visit TEXT,
    capture TEXT,
    priority INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'sent', 'set_aside')),
    receipt TEXT,
    reason TEXT,
    body TEXT NOT NULL,
    image BLOB
);
CREATE INDEX outbox_order ON outbox (state, priority, seq);
CREATE INDEX outbox_visit ON outbox (visit);
CREATE INDEX outbox_capture ON outbox (capture);
CREATE TABLE outbox_pictures (
    capture TEXT NOT NULL,
    visit TEXT NOT NULL,
    priority INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'wanted' CHECK (state IN ('wanted', 'prepared', 'withheld')),
    PRIMARY KEY (capture, visit)
);
CREATE INDEX outbox_pictures_order ON outbox_pictures (state, priority);
CREATE INDEX outbox_pictures_visit ON outbox_pictures (visit);
CREATE TABLE link (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
