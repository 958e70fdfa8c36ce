import re
from contextlib import closing

import pytest

from device import bundles
from sync.client import Client
from sync.envelopes import MAX_CHUNK
from sync.errors import SyncError
from sync.link import Link
from sync.server import releases
from tests.device.toy_bundle import toy
from tests.sync.rig import Station
from tools.bench.bad_link import BadLink


def test_a_published_bundle_is_fetched_resumably_and_stays_rolled_back(home, server, tmp_path):
    bundle = toy(tmp_path / "new", "v2", padding=2 * MAX_CHUNK)
    releases.publish(server.centre, bundle)
    with BadLink(server.port) as link:
        site = Station(home).enrol(server, url=link.url)
        with closing(Client(site.clinic, Link.require(site.clinic.store))) as client:
            client.run(lambda: client.requests == 2)
        (part,) = site.home.root.glob("*.download")
        part.write_bytes(part.read_bytes()[:1000])  # as a power cut leaves it
        assert "Installed model update v2" in str(site.sync())
        assert bundles.active(site.home).hash == bundle.hash
        site.sync()
        assert server.rows("devices")[0].bundle == bundle.hash[:16]
        shipped = bundles.roll_back(site.home)
        site.sync()
    assert bundles.active(site.home) == shipped
    assert [int(start) for start in re.findall(rb"start=(\d+)", link.up)] == [0, 1000, MAX_CHUNK, 2 * MAX_CHUNK]


def test_a_bundle_that_answers_wrongly_is_refused_in_the_open_until_a_good_one_comes(site, server, tmp_path):
    before = bundles.active(site.home)
    releases.publish(server.centre, toy(tmp_path / "bad", "v2", wrong=True))
    assert "wrong answer" in str(site.sync())
    assert (bundles.active(site.home), "refused" in bundles.notices(site.home)[0]) == (before, True)
    assert "refused" not in str(site.sync())
    releases.publish(server.centre, toy(tmp_path / "good", "v3"))
    site.sync()
    assert (bundles.active(site.home).manifest.version, bundles.notices(site.home)) == ("v3", [])


def test_the_database_alone_cannot_sign_and_a_lost_key_is_replaced(site, server, tmp_path):
    bundle, (key,) = toy(tmp_path / "new", "v2"), server.folder.glob("*.key")
    assert key.read_bytes() not in [row.value for row in server.rows("secrets")]
    key.unlink()
    with pytest.raises(SyncError, match="new-key"):
        releases.publish(server.centre, bundle)
    server.centre.replace_signing_key()
    site.enrol(server)
    releases.publish(server.centre, bundle)
    assert "Installed model update v2" in str(site.sync())
