"""Either end goes back to a backup, and nothing is lost."""

import shutil

import pytest

from device import backup
from device.erasure import erase_patient
from device.errors import DeviceError
from sync import station
from sync.errors import AccessError
from sync.link import Link
from sync.server import access, reviewers
from tests.sync.rig import Browser, Station
from tools.bench.sync_rig import stored_revisions


@pytest.fixture
def copy(site, tmp_path):
    """Backs the station up now. Call what it returns to restore that on another machine."""

    def back_up():
        backup.back_up(site.clinic.store, tmp_path / "backup", "a long passphrase")

        def restore():
            backup.restore(Station(tmp_path / "spare").home, tmp_path / "backup", "a long passphrase")
            return Station(tmp_path / "spare")

        return restore

    return back_up


def test_a_restored_centre_gets_back_just_what_it_lost(site, server):
    early, erased = site.visit("early"), site.visit("erased")
    site.sync()
    server.back_up()
    late = site.visit("late")
    erase_patient(site.clinic.cases, "erased")
    lost = site.sync().sent
    verdict = server.answer(late)
    site.sync()

    server.restore()
    assert server.queue() == [early, erased]
    server.answer(early)  # takes the place in the mail that the lost verdict had
    report = site.sync()
    assert "restored from a backup" in str(report)
    # The lost verdict goes back too, and each of the two verdicts made a revision.
    assert (report.sent, report.images, report.verdicts) == (lost + 3, 2, 1)
    assert sorted(stored_revisions(server.centre)) == site.revisions
    assert (server.case(late).verdict, server.queue(), server.count("images")) == (verdict, [], 4)
    assert str(site.sync()) == "Sent 0 records and 0 images; received 0 verdicts."


def test_a_centre_restored_twice_is_refilled_twice(site, server):
    server.back_up()
    for patient in "ab":
        site.visit(patient, consent=False)
        site.sync()
        server.restore()
        site.sync()
        assert sorted(stored_revisions(server.centre)) == site.revisions


def test_a_centre_restored_from_before_the_enrolment_is_refilled_after_a_new_one(home, server):
    server.token("Hill clinic")
    server.back_up()
    site = Station(home).enrol(server)
    site.visit()
    site.sync()
    server.restore()
    site.enrol(server).sync()
    assert (sorted(stored_revisions(server.centre)), server.count("images")) == (site.revisions, 2)


def test_enrolling_again_doubles_nothing(site, server):
    site.visit()
    site.sync()
    access.revoke(server.centre, server.rows("devices")[0].id)
    site.enrol(server).sync()
    assert (sorted(stored_revisions(server.centre)), server.count("images")) == (site.revisions, 2)


def test_a_restored_device_doubles_nothing_and_gets_its_verdicts_and_erasures_again(site, server, copy):
    case, erased = site.visit("kept"), site.visit("erased")
    restore = copy()
    site.clinic.visits.update(case, birth_year=1950)  # so the verdict judges a revision that the backup lacks
    later = site.visit("later")
    erase_patient(site.clinic.cases, "erased")
    site.sync()
    server.answer(case)
    site.sync()
    before = stored_revisions(server.centre)

    spare = restore()
    assert spare.get(erased)
    spare.sync()
    assert spare.clinic.cases.find(erased) is None
    assert (spare.get(case).assessment.review, spare.get(case).assessment.urgency) == ("answered", "urgent")
    assert sorted(stored_revisions(server.centre)) == sorted({*before, *spare.revisions})
    assert {row.uid for row in server.rows("cases")} == {case, later}
    assert server.case(case).row.head == spare.get(case).revision
    assert server.count("images") == 4


@pytest.mark.parametrize("returns", [False, True])
def test_an_erasure_reaches_a_visit_that_the_device_lost_and_spares_a_later_one(site, server, copy, returns):
    site.visit("p0")
    restore = copy()
    site.visit("p1")
    site.sync()
    spare = restore()
    spare.visit("p1", consent=False)
    erase_patient(spare.clinic.cases, "p1")
    later = [spare.visit("p1")] if returns else []
    spare.sync()
    pseudonym = spare.clinic.store.keys.pseudonym("p1")
    assert [row.uid for row in server.rows("cases") if row.patient == pseudonym] == later
    assert (server.count("cases"), server.count("images")) == (1 + len(later), 2 + 2 * len(later))
    kept = spare.clinic.store.column("SELECT payload FROM outbox WHERE kind = 'erasure'")
    assert pseudonym not in str([*kept, *server.rows("mail")])


def test_an_erasure_reaches_a_patient_whom_the_device_lost_altogether(site, server, copy):
    kept = site.visit("p0")
    restore = copy()
    site.visit("p1")
    site.sync()
    spare = restore()
    with pytest.raises(DeviceError, match="No patient here"):
        erase_patient(spare.clinic.cases, "p1")
    spare.sync()
    assert ([row.uid for row in server.rows("cases")], server.count("images")) == ([kept], 2)
    assert spare.clinic.outbox.queued() == 0


def test_an_erasure_leaves_nothing_in_a_running_centres_files(site, server):
    site.visit("p1")
    site.sync()
    erase_patient(site.clinic.cases, "p1")
    site.sync()
    held = b"".join(path.read_bytes() for path in server.folder.glob("centre.db*"))
    assert (b"WEBP" in held, site.clinic.store.keys.pseudonym("p1").encode() in held) == (False, False)


def test_a_restored_centre_keeps_out_whoever_was_shut_out_since(site, server):
    passwords = {name: server.add_reviewer(name) for name in ("Removed", "Reset", "Stays")}
    other = server.token("Other clinic")
    server.back_up()
    access.revoke(server.centre, Link.load(site.clinic.store).welcome.device)
    reviewers.remove(server.centre, "Removed")
    server.add_reviewer("Reset")
    server.restore()
    with pytest.raises(AccessError):
        site.sync()
    assert server.send(other).site == "Other clinic"
    with Browser(server) as browser:
        assert [browser.log_in(*pair).status_code for pair in passwords.items()] == [403, 403, 303]


def test_a_restored_centre_refuses_a_code_that_was_used_since(server, tmp_path):
    used, unused = server.invite("Hill"), server.invite("Hill")
    first, second = Station(tmp_path / "a").home, Station(tmp_path / "b").home
    server.back_up()
    station.enrol(first, server.url, used)
    server.restore()
    for home in (first, second):
        with pytest.raises(AccessError, match="used or expired"):
            station.enrol(home, server.url, used)
    assert station.enrol(second, server.url, unused) == "Hill"


def test_a_restored_centre_does_not_go_back_to_a_stolen_signing_key(server):
    stolen = server.centre.public_key
    server.back_up()
    server.centre.replace_signing_key()
    server.restore()
    public = server.centre.public_key
    assert public != stolen
    assert server.centre.safe.signing_key(public).public_key().public_bytes_raw().hex() == public


def test_resetting_access_makes_up_for_lost_marks_and_leaves_stations_in(site, server, tmp_path):
    code, password = server.invite("Hill"), server.add_reviewer("Removed")
    server.back_up()
    station.enrol(Station(tmp_path / "a").home, server.url, code)
    reviewers.remove(server.centre, "Removed")
    shutil.rmtree(server.centre.safe.folder / "revoked")
    server.restore()
    assert reviewers.reset_access(server.centre) == ["Removed"]
    with pytest.raises(AccessError):
        station.enrol(Station(tmp_path / "b").home, server.url, code)
    with Browser(server) as browser:
        assert browser.log_in("Removed", password).status_code == 403
    site.visit(consent=False)
    assert site.sync().sent
