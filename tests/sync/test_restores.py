"""Either end goes back to a backup, and nothing is lost."""

import pytest

from device import backup
from device.erasure import erase_patient
from sync.server import access
from tests.sync.rig import Station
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
