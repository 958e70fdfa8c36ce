"""The tables, as named migrations."""

from sqlite_utils import Database, Migrations

migrations = Migrations("station")


@migrations()
def initial(db: Database) -> None:
    db.executescript("""
        -- A visit or, with no patient, one capture in the unassigned tray.
        CREATE TABLE cases (
            id TEXT PRIMARY KEY,
            opened_at TEXT NOT NULL,
            day TEXT NOT NULL,
            since REAL NOT NULL,              -- the latest spell in the chair, in Unix time
            until REAL,                       -- null while it lasts
            needs_confirming INTEGER NOT NULL DEFAULT 0,
            patient TEXT,                     -- the id, in the form in which ids are compared
            intake TEXT,
            handling TEXT NOT NULL DEFAULT '{}',
            revision TEXT,
            -- The rest follows from the above, and is kept only so that lists are quick.
            search TEXT,
            priority INTEGER NOT NULL DEFAULT 0,
            review TEXT,
            review_due TEXT,
            follow_up INTEGER NOT NULL DEFAULT 0,
            outcome TEXT,
            in_tray INTEGER NOT NULL DEFAULT 0,
            alarm INTEGER NOT NULL DEFAULT 0,
            new_verdict INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX cases_patient ON cases (patient, since) WHERE patient IS NOT NULL;
        CREATE INDEX cases_day ON cases (day) WHERE patient IS NOT NULL;
        CREATE INDEX cases_search ON cases (since, search) WHERE patient IS NOT NULL;
        CREATE INDEX cases_open ON cases (since) WHERE until IS NULL;
        CREATE INDEX cases_review ON cases (review, outcome, review_due) WHERE review IS NOT NULL;
        CREATE INDEX cases_follow_up ON cases (outcome, priority, since) WHERE follow_up;
        CREATE INDEX cases_tray ON cases (priority, since) WHERE in_tray;
        CREATE INDEX cases_alarm ON cases (since) WHERE alarm;
        CREATE INDEX cases_new_verdict ON cases (since) WHERE new_verdict;

        CREATE TABLE captures (
            id TEXT PRIMARY KEY,
            "case" TEXT NOT NULL REFERENCES cases,
            received REAL NOT NULL,
            status TEXT NOT NULL,
            eye TEXT,
            claimed_id TEXT,
            claimed_patient TEXT,
            doubt TEXT,
            offered_to TEXT REFERENCES cases ON DELETE SET NULL,
            kept TEXT,                        -- 'frames', 'unread' (the file as it came), or null once freed
            result TEXT NOT NULL
        );
        CREATE INDEX captures_case ON captures ("case");
        CREATE INDEX captures_status ON captures (status);
        CREATE INDEX captures_received ON captures (received);
        CREATE INDEX captures_claimed ON captures (claimed_patient) WHERE claimed_patient IS NOT NULL;
        CREATE INDEX captures_offered ON captures (offered_to) WHERE offered_to IS NOT NULL;
        CREATE INDEX captures_images ON captures (received) WHERE kept IS NOT NULL;

        -- Files in the spool, so that a visit knows that it is not complete.
        CREATE TABLE arrivals (
            digest TEXT PRIMARY KEY,
            received REAL NOT NULL,
            visit TEXT REFERENCES cases ON DELETE SET NULL  -- the one in the chair for the whole transfer
        );

        -- Sent rows stay, to refill a centre that was restored from its backup.
        CREATE TABLE outbox (
            id TEXT PRIMARY KEY,
            kind TEXT NOT NULL,
            "case" TEXT,
            parent TEXT,
            priority INTEGER NOT NULL,
            state TEXT NOT NULL,
            receipt TEXT,
            reason TEXT,
            evidence TEXT,                    -- stays on the device
            payload TEXT
        );
        CREATE INDEX outbox_case ON outbox ("case");
        CREATE INDEX outbox_queued ON outbox (kind = 'image', priority DESC) WHERE state = 'queued';
        CREATE INDEX outbox_rejected ON outbox (kind) WHERE state = 'rejected';

        CREATE TABLE verdicts (id TEXT PRIMARY KEY, "case" TEXT NOT NULL, at REAL NOT NULL, verdict TEXT NOT NULL);
        CREATE INDEX verdicts_case ON verdicts ("case", at);

        CREATE TABLE audit ("case" TEXT, at TEXT NOT NULL, operator TEXT NOT NULL, event TEXT NOT NULL);
        CREATE INDEX audit_case ON audit ("case");

        CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    """)
