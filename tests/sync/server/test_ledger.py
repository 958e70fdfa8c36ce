import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from device.keys import random_id
from device.outbound.records import EyeVerdict, ImageRecord, Picture, Tombstone
from sync.envelopes import sha256
from sync.server import images, tables
from sync.server.ledger import newest
from tools.bench.sync_rig import made_up, stored_revisions

WEBP = b"RIFF\0\0\0\0WEBP and so on"


def line(length):
    revisions = [made_up().model_copy(update={"parent": None})]
    while len(revisions) < length:
        revisions.append(revisions[-1].model_copy(update={"revision": random_id(), "parent": revisions[-1].revision}))
    return revisions


def upload(server, case, data=WEBP, site=1):
    capture = case.captures[0].capture
    images.append(server.centre, site, capture, sha256(data), 0, data)
    return ImageRecord(
        capture=capture, case=case.case, pictures=[Picture(frame=0, size=len(data))], sha256=sha256(data)
    )


def test_the_migrations_make_the_tables_that_the_code_uses(server):
    with server.centre.read() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_each_revision_is_stored_once_however_it_is_repeated_reordered_or_raced(server):
    token, shuffler = server.token(), random.Random(1)
    lines = [line(shuffler.randint(1, 6)) for _ in range(25)]
    arrivals = [revision for revisions in lines for revision in revisions] * 3
    shuffler.shuffle(arrivals)
    with ThreadPoolExecutor(6) as pool:
        replies = list(
            pool.map(lambda start: server.send(token, *arrivals[start : start + 9]), range(0, len(arrivals), 9))
        )
    assert sum(len(reply.stored) for reply in replies) == len(arrivals)
    assert sorted(stored_revisions(server.centre)) == sorted({arrival.revision for arrival in arrivals})
    assert {row.head for row in server.rows("cases")} == {revisions[-1].revision for revisions in lines}


def test_which_revision_stands():
    assert newest({"c": "b", "a": None}) == "c"  # b is still on its way
    assert newest({"a": None, "b": "a", "c": "b", "restored": "a"}) == "restored"
    assert newest({"a": "b", "b": "a"}) in "ab"


def test_an_erasure_outlasts_a_resend(server):
    token, (first, second) = server.token(), line(2)
    server.send(token, first, upload(server, first))
    server.answer(first.case, left=EyeVerdict(gradable=False))
    tombstone = Tombstone(revision=random_id(), cases=[first.case], captures=[first.captures[0].capture])
    server.send(token, tombstone)
    reply = server.send(token, first, second, upload(server, first), tombstone)
    assert (len(reply.stored), reply.mail) == (4, [tombstone])
    assert [server.count(table) for table in ("revisions", "cases", "verdicts", "images", "chunks")] == [0] * 5


def test_a_device_reaches_only_its_own_site(server):
    ours, theirs, case = server.token("Hill"), server.token("Valley"), made_up()
    server.send(ours, case, upload(server, case))
    verdict = server.answer(case.case, left=EyeVerdict(gradable=False))
    cursor = server.send(ours).cursor
    assert server.send(theirs).mail == server.send(theirs, cursor=cursor).mail == []
    server.send(theirs, case.model_copy(update={"consent": False}), Tombstone(revision=random_id(), cases=[case.case]))
    assert (server.case(case.case).verdict, server.count("images")) == (verdict, 1)


def test_a_device_cannot_write_a_verdict(server):
    token, case = server.token(), made_up()
    server.send(token, case, upload(server, case))
    verdict = server.answer(case.case, left=EyeVerdict(gradable=False))
    altered = verdict.model_copy(update={"revision": random_id(), "urgency": "observation"})
    assert list(server.send(token, altered).rejected) == [altered.revision]
    assert server.case(case.case).verdict == verdict


def test_images_need_consent_a_matching_hash_and_to_be_webp(server):
    token, case, private = server.token(), made_up(), made_up().model_copy(update={"consent": False})
    server.send(token, case, private)
    assert "consent" in str(server.send(token, upload(server, private)).rejected)
    assert "not WebP" in str(server.send(token, upload(server, case, b"<svg>and so on</svg>")).rejected)
    assert server.send(token, upload(server, case).model_copy(update={"sha256": "0" * 64})).stored == []
    assert server.count("images") == 0
    whole = upload(server, case)
    server.send(token, whole)
    server.send(token, whole.model_copy(update={"pictures": (), "sha256": sha256(b"")}))
    assert server.rows("images")[0].data == WEBP


def test_one_in_twenty_cleared_visits_is_drawn_and_dates_at_the_limit_are_stored(server):
    token = server.token()
    for consent in (True, True, True, True, False):
        facts = {"state": "cleared", "consent": consent, "day": date.max, "due": date.min}
        server.send(token, *(made_up().model_copy(update=facts) for _ in range(500)))
    drawn = [row for row in server.rows("cases") if row.waiting]
    assert 50 < len(drawn) < 160  # 100, give or take five standard deviations
    assert {(row.wanted, row.consent) for row in drawn} == {("spot check", True)}


def test_a_capture_that_a_restored_device_files_again_keeps_its_pictures(server):
    token, case = server.token(), made_up()
    server.send(token, case, upload(server, case))
    tray = {"revision": random_id(), "case": case.captures[0].capture, "patient": None, "consent": False}
    server.send(token, case.model_copy(update=tray))
    assert [row.uid for row in server.rows("images")] == [case.case]
