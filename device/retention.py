"""Frees the space of old images. Results are kept."""

import math
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from device.cases import Cases
from device.home import Home

CENTRE_TIME = "centre_time"
"""Names the centre's Unix time at the last sync. A station's clock that has run ahead must delete nothing."""

_BATCH = 200
_ABANDONED_SECONDS = 6 * 3600
_OLD = """
    SELECT captures.id, "case" FROM captures JOIN cases ON cases.id = "case"
    WHERE kept IS NOT NULL AND received < :limit
    -- Stored after a recent capture, it is recent too: the clock was behind.
    AND captures.rowid < (SELECT coalesce(min(+rowid), 9e18) FROM captures WHERE received BETWEEN :limit AND :now)
    AND until IS NOT NULL AND NOT in_tray AND coalesce(review, 'answered') = 'answered'
    AND NOT EXISTS (SELECT 1 FROM outbox WHERE outbox."case" = cases.id AND +state != 'sent')
    LIMIT :batch
"""


def free_old_images(cases: Cases, days: int) -> int:
    """Never one that is queued, set aside, under review or unassigned. Does one batch, so as not to hold up grading."""
    store = cases.store
    with store.transaction():
        now = min(cases.now().timestamp(), store.state.get(CENTRE_TIME, math.inf))
        rows = store.rows(_OLD, {"limit": now - timedelta(days=days).total_seconds(), "now": now, "batch": _BATCH})
        for capture, _ in rows:
            # The file goes first: after a power cut it is tried again, not orphaned.
            store.images.delete(capture)
            store.execute("UPDATE captures SET kept = NULL WHERE id = ?", [capture])
        for case in {case for _, case in rows}:
            cases.revise(case)
    return len(rows)


def sweep_leftovers(home: Home) -> None:
    """Delete what a power cut left half written. Anything recent may still be in an import's or a backup's hands."""
    for path in (*home.images.glob(".*.part"), *home.scratch.iterdir()):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
