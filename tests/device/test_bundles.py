import shutil
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from device import bundle_archive, bundles, files
from device.errors import DeviceError
from device.home import Home
from device.settings import Settings
from models.bundle import Bundle, seal
from models.errors import BackendError, BundleError
from tests.device.toy_bundle import PART, toy
from ui.compose import InstalledModels

KEY = Ed25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes_raw().hex()


@pytest.fixture
def station(tmp_path):
    return Home(tmp_path / "station")


@pytest.fixture
def release(tmp_path):
    def signed(issued, key=KEY, **options):
        with (path := tmp_path / f"{issued}.bundle").open("wb") as file:
            bundle_archive.write(toy(tmp_path / str(issued), f"v{issued}", **options), key, issued, file)
        return path

    return signed


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    """A release ships the bundle "old". Calling this replaces it in place with "new", as pip would."""
    old = toy(tmp_path / "weights", "old")
    monkeypatch.setattr(Bundle.open.__func__, "__defaults__", (old.folder, None))
    monkeypatch.setitem(bundles.RELEASED, old.hash, "0.0.1")

    def replace():
        shutil.rmtree(old.folder)
        toy(old.folder, "new", padding=1)

    return replace


def adapt(station, folder):
    bundles.install_overlay(station, toy(folder / "overlay", "adapted", bundles.base(station)).folder)


def version(station):
    assert bundles.active_hash(station) == bundles.active(station).hash
    return bundles.active(station).manifest.version


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: change(members.get(name))}).items():
            archive.writestr(member, data)


def test_install_switch_and_roll_back(station, release):
    assert bundles.active(station) == Bundle.open()
    with pytest.raises(DeviceError, match="no earlier"):
        bundles.roll_back(station)
    archives = [release(issued) for issued in (1, 2, 3)]
    for archive in (*archives, archives[-1]):
        bundles.install(station, archive, PUBLIC)
    assert (version(station), len(list(station.bundles.glob("*/manifest.json")))) == ("v3", 2)
    with pytest.raises(BundleError, match="later bundle"):
        bundles.install(station, archives[0], PUBLIC)
    bundles.roll_back(station)
    assert version(station) == "v2"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("manifest.json", lambda text: text.replace(b"v2", b"v9"), "not signed"),
        ("signature.json", lambda text: text.replace(b'"issued":2', b'"issued":9'), "not signed"),
        ("signature.json", lambda text: b"", "not a whole bundle"),
        ("toy/negate.onnx", lambda data: data + b"\0", "missing or damaged"),
    ],
)
def test_an_altered_bundle_changes_nothing(station, release, name, change, message):
    bundles.install(station, release(1), PUBLIC)
    rewrite(archive := release(2), name, change)
    with pytest.raises(BundleError, match=message):
        bundles.install(station, archive, PUBLIC)
    assert (version(station), sum(map(Path.is_dir, station.bundles.iterdir()))) == ("v1", 1)


def test_another_signer_a_short_copy_and_a_wrong_answer_are_refused(station, release):
    with pytest.raises(BundleError, match="not signed"):
        bundles.install(station, release(1, Ed25519PrivateKey.generate()), PUBLIC)
    (short := release(2)).write_bytes(short.read_bytes()[:-30])
    with pytest.raises(BundleError, match="not a whole bundle"):
        bundles.install(station, short, PUBLIC)
    with pytest.raises(BackendError, match="wrong answer"):
        bundles.install(station, release(3, wrong=True), PUBLIC)
    assert bundles.active(station) == Bundle.open()


def test_only_the_files_in_the_manifest_are_unpacked(station, release, tmp_path):
    rewrite(archive := release(1), "../../extra", lambda _: b"extra")
    bundles.install(station, archive, PUBLIC)
    assert not list(tmp_path.rglob("extra"))
    with pytest.raises(BundleError, match="outside"):
        bundle_archive.member(tmp_path / "folder", "../extra")


def test_a_class_that_the_referral_table_lacks_is_refused(station, tmp_path):
    toy(tmp_path / "new", "new")
    (tmp_path / "new/oct").mkdir()
    seal(tmp_path / "new", {"oct": PART.model_copy(update={"classes": ("NORMAL", "UVEITIS")})}, "new")
    with pytest.raises(DeviceError, match="UVEITIS"):
        bundles.install_folder(station, tmp_path / "new")


def test_a_failure_at_the_switch_leaves_the_old_bundle_in_use(station, release, monkeypatch):
    bundles.install(station, release(1), PUBLIC)
    archive = release(2)
    with monkeypatch.context() as patch:
        patch.setattr(files, "replacing", lambda path: (path / "nowhere").open("wb"))
        with pytest.raises(DeviceError):
            bundles.install(station, archive, PUBLIC)
    bundles.active(station).verify()
    assert version(station) == "v1"
    shutil.rmtree(bundles.install(station, archive, PUBLIC).folder / "toy")
    bundles.install(station, archive, PUBLIC).verify()


def test_an_update_never_drops_an_adaptation_silently(station, release, tmp_path):
    parent = bundles.install(station, release(1), PUBLIC)
    bundles.install_overlay(station, toy(tmp_path / "overlay", "adapted", parent).folder)
    assert (version(station), bundles.base(station), bundles.notices(station)) == ("adapted", parent, [])

    bundles.install(station, release(2), PUBLIC)
    assert (version(station), "v2 is waiting" in bundles.notices(station)[0]) == ("adapted", True)
    bundles.activate(station)
    assert (version(station), bundles.notices(station)) == ("v2", [])
    with pytest.raises(BundleError, match="another bundle"):
        bundles.install_overlay(station, tmp_path / "overlay")
    bundles.roll_back(station)
    assert version(station) == "adapted"
    bundles.remove_overlay(station)
    assert version(station) == "v1"


def test_an_upgrade_brings_its_models_to_a_station_that_chose_none(station, upgrade):
    assert version(station) == "old"
    upgrade()
    assert (version(station), bundles.notices(station)) == ("new", [])


@pytest.mark.parametrize("switch", [bundles.activate, bundles.remove_overlay])
def test_an_upgrade_keeps_an_adaptation_and_says_that_its_models_wait(station, upgrade, tmp_path, switch):
    adapt(station, tmp_path)
    assert bundles.notices(station) == []
    upgrade()
    (notice,) = bundles.notices(station)
    assert (version(station), "Retriage 0.0.1" in notice, "adaptation" in notice) == ("adapted", True, True)
    switch(station)
    assert (version(station), bundles.notices(station)) == ("new", [])
    bundles.roll_back(station)
    assert version(station) == "adapted"


def test_a_kept_copy_of_the_shipped_models_is_a_way_back_from_an_upgrade(station, upgrade):
    bundles.install_folder(station, Bundle.open().folder)
    upgrade()
    (notice,) = bundles.notices(station)
    assert (version(station), "bundle activate" in notice, "adaptation" in notice) == ("old", True, False)
    assert [switch(station).manifest.version for switch in (bundles.activate, bundles.roll_back)] == ["new", "old"]


@pytest.mark.parametrize("chosen_by", ["centre", "site"])
def test_an_upgrade_leaves_chosen_models_alone(station, upgrade, tmp_path, chosen_by):
    if chosen_by == "site":
        chosen = bundles.install_folder(station, toy(tmp_path / "trained", "trained").folder)
    else:
        with (archive := tmp_path / "published").open("wb") as file:
            bundle_archive.write(Bundle.open(), KEY, 1, file)
        chosen = bundles.install(station, archive, PUBLIC)
    upgrade()
    assert (bundles.active(station), bundles.notices(station)) == (chosen, [])
    with pytest.raises(DeviceError, match="No model update"):
        bundles.activate(station)


def test_a_running_station_hears_of_an_update_that_waits_or_was_refused(station, release, upgrade, tmp_path):
    adapt(station, tmp_path)
    models = InstalledModels(station)
    seen = [models.version(Settings())]
    bundles.install(station, release(1), PUBLIC)
    seen.append(models.version(Settings()))
    bundles.refuse(station, 2, "It is damaged.")
    assert seen[0] != seen[1] != models.version(Settings()) == models.version(Settings())


def test_installing_needs_no_cache_folder(station, release, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "deleted" / "cache"))
    bundles.install(station, release(1), PUBLIC)
    assert version(station) == "v1"
