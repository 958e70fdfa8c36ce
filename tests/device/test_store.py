from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from device.cases import decode, encode
from device.errors import DeviceError, StoreError
from device.grading import triage
from device.home import Home
from device.store import Store
from device.triage import Table
from models.reading import Anatomy, Finding, Lesion, Reading


def test_the_store_is_durable_and_private(desk, home):
    desk.visit()
    assert [desk.clinic.store.value(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")] == ["wal", 2]
    assert [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_a_result_comes_back_as_it_went_in():
    reading = Reading(
        "fundus",
        findings=(Finding("DR", np.float32(0.5), "mild"),),
        frame=np.int64(0),
        frame_scores=(None, 0.25),
        anatomy=Anatomy((1, 2), 3, (4, 5)),
        lesions=(Lesion("MA", (1, 2, 3, 4), 0.5, "B1"),),
        atlas={"B1": {"MA": np.int64(1)}, "A4": None},
    )
    result = triage(replace(reading, heat=np.ones((2, 2)), features=np.ones(3)), Table.default())
    assert decode(encode(result)) == result


def test_writers_in_many_threads_lose_nothing(desk):
    def count(_):
        with desk.clinic.store.transaction():
            desk.clinic.cases.touch()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert desk.clinic.cases.changes() == 40


@pytest.mark.parametrize(
    "damage",
    [
        lambda home: home.database.write_bytes(b"not a database" * 100),
        lambda home: home.database.write_bytes(b""),
        lambda home: home.database.unlink(),
        lambda home: (home.keys / "station.key").unlink(),
        lambda home: home.restoring.touch(),
    ],
)
def test_lost_records_are_never_replaced_by_empty_ones(desk, home, damage):
    desk.visit()
    desk.clinic.store.close()
    damage(Home(home))
    with pytest.raises(DeviceError, match="retriage restore"):
        Store(Home(home))


def test_a_database_from_a_newer_release_is_refused(desk, home):
    desk.clinic.store.db["_sqlite_migrations"].insert({"migration_set": "station", "name": "later"})
    with pytest.raises(DeviceError, match="newer release"):
        Store(Home(home))


def test_a_full_database_says_so_and_recovers(desk):
    store = desk.clinic.store
    store.rows(f"PRAGMA max_page_count = {store.value('PRAGMA page_count')}")
    with pytest.raises(StoreError, match="full"):
        [desk.send() for _ in range(100)]
    store.rows("PRAGMA max_page_count = 100000")
    desk.send()
    assert desk.clinic.outbox.queued() == len(desk.clinic.worklist.tray())
