import pytest

from sync import courier
from sync.errors import AccessError, SyncError
from sync.server import access
from sync.server import courier as centre_side
from tests.sync.rig import Station
from tools.bench import sync_rig


@pytest.fixture
def site(home, server, tmp_path):
    centre_side.invite(server.centre, "Island", tmp_path / "invitation")
    station = Station(home)
    assert courier.enrol(station.home, tmp_path / "invitation") == "Island"
    return station


@pytest.fixture
def trip(site, server, tmp_path):
    def there_and_back():
        courier.write_results(site.home, tmp_path / "results")
        centre_side.receive(server.centre, tmp_path / "results", tmp_path / "answers")
        return courier.read_answers(site.home, tmp_path / "answers")

    return there_and_back


def test_results_images_and_verdicts_travel_by_file(site, server, trip, tmp_path):
    case = site.visit()
    sync_rig.enqueue(site.clinic, 600)
    courier.write_results(site.home, tmp_path / "lost on the way")
    assert site.clinic.outbox.queued() == len(site.revisions) + 2
    trip()
    assert (site.clinic.outbox.queued(), server.count("images")) == (0, 2)
    assert b"WEBP" not in (tmp_path / "results").read_bytes()

    server.answer(case)
    centre_side.receive(server.centre, tmp_path / "results", tmp_path / "answers")
    assert [courier.read_answers(site.home, tmp_path / "answers").verdicts for _ in range(2)] == [1, 0]
    assert site.get(case).assessment.urgency == "urgent"
    trip()
    assert sorted(sync_rig.stored_revisions(server.centre)) == site.revisions


def test_a_restored_centre_is_refilled_by_file_even_if_an_old_answer_is_read_again(site, server, trip, tmp_path):
    site.visit("a", consent=False)
    trip()
    (tmp_path / "answers").rename(tmp_path / "old")
    server.back_up()
    site.visit("b", consent=False)
    trip()
    server.restore()
    courier.read_answers(site.home, tmp_path / "old")
    assert "restored" in str(trip())
    trip()
    assert sorted(sync_rig.stored_revisions(server.centre)) == site.revisions


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_damaged_foreign_or_revoked_file_is_refused(site, server, trip, tmp_path):
    site.visit(consent=False)
    trip()
    results, answers, other = tmp_path / "results", tmp_path / "answers", Station(tmp_path / "other").enrol(server)
    whole = results.read_bytes()
    for damaged in (whole[:-33], whole[:-1], whole[:90] + bytes([whole[90] ^ 1]) + whole[91:]):
        results.write_bytes(damaged)
        with pytest.raises(SyncError, match="cut short or damaged"):
            centre_side.receive(server.centre, results, tmp_path / "never")
    assert not (tmp_path / "never").exists()
    with pytest.raises(SyncError, match="not a file of answers"):
        courier.read_answers(site.home, results)
    with pytest.raises(SyncError, match="another station"):
        courier.read_answers(other.home, answers)
    with pytest.raises(SyncError, match="no link"):
        site.sync()
    for device in server.rows("devices"):
        access.revoke(server.centre, device.id)
    with pytest.raises(AccessError):
        trip()


def test_a_capture_that_is_moved_while_its_file_is_away_still_gets_its_pictures(site, server, trip, tmp_path):
    wrong, right = site.visit("wrong"), site.visit("right")
    courier.write_results(site.home, tmp_path / "results")
    centre_side.receive(server.centre, tmp_path / "results", tmp_path / "answers")
    moved, unknown = site.get(wrong).captures
    site.clinic.tray.move(moved.id, right)
    site.clinic.tray.move(unknown.id, None)
    courier.read_answers(site.home, tmp_path / "answers")
    trip()
    trip()
    assert [row.uid for row in server.rows("images")] == [right] * 3
