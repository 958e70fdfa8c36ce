def test_results_go_before_images_and_the_most_urgent_first(desk):
    clear = desk.visit("p1", consent=True)
    urgent = desk.visit("p2", left={"found": "AMD"}, consent=True)
    order = [(entry.kind, entry.case) for entry in desk.clinic.outbox.pending()]
    assert list(dict.fromkeys(order)) == [(kind, visit.id) for kind in ("case", "image") for visit in (urgent, clear)]
    assert len(desk.clinic.outbox.pending(limit=5)) == 5


def test_a_rejected_entry_blocks_nothing(desk):
    desk.visit()
    outbox = desk.clinic.outbox
    first, second = outbox.pending()
    outbox.reject(first.id, "Too new.")
    assert (outbox.pending(), outbox.rejected()[0].reason) == ([second], "Too new.")


def test_what_a_restored_centre_lost_is_queued_again(desk):
    desk.visit()
    outbox = desk.clinic.outbox
    first, second = outbox.pending()
    outbox.acknowledge([first.id], "before the backup")
    outbox.acknowledge([second.id], "after it")
    assert outbox.queued() == 0
    outbox.requeue_except(["before the backup"])
    assert outbox.pending() == [second]
