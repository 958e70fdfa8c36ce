import pytest

from device.errors import DeviceError
from device.retention import CENTRE_TIME, free_old_images
from device.settings import Storage
from device.status import status


def test_only_old_settled_images_are_freed(desk):
    unassigned = desk.send()
    settled = desk.visit("p1", consent=True)
    flagged = desk.visit("p2", right={"maybe": "MH"}, consent=True)
    desk.clinic.visits.close(flagged.id)
    desk.deliver_all()
    queued = desk.visit("p3", consent=True)
    desk.clock.advance(days=10)
    recent = desk.visit("p4")
    desk.clinic.visits.close(recent.id)
    desk.clinic.outbox.acknowledge(entry.id for entry in desk.clinic.outbox.pending() if entry.case == recent.id)

    assert free_old_images(desk.clinic.cases, days=7) == 2
    kept = {capture.id for visit in (desk[unassigned], flagged, queued, recent) for capture in visit.captures}
    assert {path.stem for path in desk.clinic.home.images.iterdir()} == kept
    assert (desk[settled].assessment.cleared, desk[settled].captures[0].has_image) == (True, False)
    with pytest.raises(DeviceError, match="no longer stored"):
        desk.clinic.store.images.frame(settled.captures[0].id)
    desk.clinic.outbox.requeue_except([])
    assert settled.id not in [entry.case for entry in desk.clinic.outbox.pending(["image"])]


def test_the_disk_warning_follows_its_setting(desk):
    assert status(desk.clinic, Storage(warn_below_gb=0)).disk_warning is None
    assert "of disk is left" in status(desk.clinic, Storage(warn_below_gb=1e9)).disk_warning


def test_an_image_that_was_set_aside_is_kept_for_its_next_try(desk):
    visit = desk.visit(consent=True)
    desk.clinic.visits.close(visit.id)
    desk.deliver_all()
    desk.clinic.outbox.reject(visit.captures[0].id, "the centre refused it")
    desk.clock.advance(days=10)
    assert free_old_images(desk.clinic.cases, days=7) == 0


@pytest.mark.parametrize(("behind", "ahead"), [(400, 400), (0, 400)], ids=["was behind", "is ahead"])
def test_a_wrong_clock_frees_nothing_early(desk, behind, ahead):
    desk.clinic.store.state.set(CENTRE_TIME, desk.clock().timestamp() + 60)
    desk.visit("p1")
    desk.clock.advance(days=-behind)
    desk.clinic.visits.close(desk.visit("p2").id)
    desk.deliver_all()
    desk.clock.advance(days=ahead)
    assert free_old_images(desk.clinic.cases, days=7) == 0
    desk.clock.advance(days=10)
    desk.clinic.store.state.set(CENTRE_TIME, desk.clock().timestamp())
    assert free_old_images(desk.clinic.cases, days=7) == 4
