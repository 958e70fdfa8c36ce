"""One encrypted file with all that a station needs to carry on, its keys included."""

import os
import shutil
import tarfile
import tempfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from device import files
from device.clinic import Clinic
from device.encryption import decrypting, encrypting
from device.erasure import Tombstones, finish_erasures
from device.errors import DeviceError
from device.home import Home
from device.lock import exclusive
from device.store import Store
from firmware_bridge import disk
from firmware_bridge.spool import Spool

SHORTEST_PASSPHRASE = 8


def back_up(store: Store, target: Path, passphrase: str) -> None:
    """Safe while the station runs."""
    home = store.home
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise DeviceError(f"Choose a passphrase of {SHORTEST_PASSPHRASE} characters or more.")
    if target.exists():
        raise DeviceError(f"{target} exists already. Choose another name.")
    if target.resolve().is_relative_to(home.root.resolve()):
        raise DeviceError("Keep the backup outside the station's folder, and best on another disk.")
    store.verify()
    try:
        with (
            tempfile.TemporaryDirectory(dir=home.scratch) as folder,
            files.replacing(target) as file,
            encrypting(file, passphrase) as plain,
            tarfile.open(fileobj=plain, mode="w|") as archive,
        ):
            # The database goes first: an image is always written before the row that names it.
            snapshot = Path(folder, home.database.name)
            store.execute("VACUUM INTO ?", [str(snapshot)])
            archive.add(snapshot, snapshot.name)
            for top in (*_beside_database(home), home.tombstones):
                for path in (top, *sorted(top.rglob("*"))):
                    if path.suffix != ".part":
                        with suppress(FileNotFoundError):  # freed or erased meanwhile
                            archive.add(path, path.relative_to(home.root), recursive=False)
    except OSError as error:
        raise DeviceError(f"Cannot write {target}: {error.strerror}.") from error


def restore(home: Home, source: Path, passphrase: str) -> Path | None:
    """Nothing is touched until the whole backup has been read. Returns the folder that holds what it replaced."""
    try:
        with exclusive(home), tempfile.TemporaryDirectory(dir=home.scratch) as folder:
            staged = Home(Path(folder))
            with (
                source.open("rb") as file,
                decrypting(file, passphrase) as plain,
                tarfile.open(fileobj=plain, mode="r|") as archive,
            ):
                # Debian 12's Python has no filters. The passphrase has vouched for every byte all the same.
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(folder)
            staged.create().database.chmod(0o600)
            Store(staged).close()  # refuses a backup from a newer release
            Tombstones(home).add(Tombstones(staged).all())
            os.sync()
            with closing(Spool(home.spool)) as spool:
                spool.forget()  # what came after the backup is no longer a repeat
            replaced = _swap(home, staged)
            clinic = Clinic(home)
            finish_erasures(clinic.cases)
            clinic.store.close()
            return replaced
    except OSError as error:
        raise DeviceError(f"Cannot restore from {source}: {error.strerror}.") from error


def _swap(home: Home, staged: Home) -> Path | None:
    had_data = home.database.exists() or any(home.images.iterdir())
    aside = Path(tempfile.mkdtemp(dir=home.root, prefix=f"replaced-{datetime.now():%Y%m%d}-"))
    files.write(home.restoring, b"")
    for path in (*home.root.glob(f"{home.database.name}*"), *_beside_database(home), home.letters):
        if path.exists():
            path.rename(aside / path.name)
    for path in (staged.database, *_beside_database(staged)):
        if path.exists():
            path.rename(home.root / path.name)
    disk.sync(home.root)
    home.restoring.unlink()
    if not had_data:
        shutil.rmtree(aside)
    return aside if had_data else None


def _beside_database(home: Home) -> tuple[Path, ...]:
    return home.keys, home.settings, home.table, home.bundles, home.images
