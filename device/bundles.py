"""Verifies, installs, activates and rolls back model bundles.

Each lies in a folder named by its hash and never changes. One small file says which is in use, so a switch is atomic.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from device import files
from device.errors import DeviceError
from device.home import Home
from device.triage import Table
from firmware_bridge import disk
from models.bundle import MANIFEST, Bundle
from models.errors import BundleError
from models.reliability import Frozen

RELEASED = {"ac187c408a593bf7e68081e42ae98cdc13b03a0996144b47751f9a64ba638cb8": "0.1.0"}
"""The bundle that each release shipped. An adapted station keeps its copy through an upgrade."""
_HELD_BACK = (
    ", because a switch would drop this site's adaptation. Run `retriage bundle activate`, then `retriage adapt` again."
)


class Choice(Frozen):
    base: str | None = None
    """None for the bundle that ships with the software."""
    overlay: str | None = None


class State(Frozen):
    current: Choice = Choice()
    previous: Choice | None = None
    waiting: str | None = None
    """An update that is held back, because switching would drop the site's adaptation."""
    issued: int = 0
    """Of the last bundle from the centre, whether it was used, refused or rolled back."""
    refused: str | None = None
    """Why that one was refused."""


def state(home: Home) -> State:
    path = home.bundles / "state.json"
    try:
        return State.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return State()
    except ValidationError as error:
        raise DeviceError(f"{path} is damaged. Delete it to return to the models that ship with Retriage.") from error


def active(home: Home) -> Bundle:
    return _open(home, state(home).current)


def active_hash(home: Home) -> str:
    current = state(home).current
    return current.overlay or current.base or Bundle.open().hash


def base(home: Home) -> Bundle:
    """The bundle in use, without the site's adaptation."""
    return _open(home, Choice(base=state(home).current.base))


def notices(home: Home) -> list[str]:
    now = state(home)
    lines = [f"The centre's model update was refused. {now.refused}"] if now.refused else []
    if now.waiting:
        try:
            version = Bundle.open(home.bundles / now.waiting).manifest.version
        except BundleError as error:  # it is not in use, so it must not stop the station
            return [*lines, str(error)]
        lines.append(f"Model update {version} is waiting{_HELD_BACK}")
    elif release := _superseded(now):
        rest = _HELD_BACK if now.current.overlay else ". Run `retriage bundle activate`."
        lines.append(f"The models in use came with Retriage {release}. This release's are waiting{rest}")
    return lines


def install(home: Home, archive: Path, public_key: str) -> Bundle:
    """Install a bundle that the centre signed, and use it unless the site has an adaptation."""
    from device import bundle_archive

    with _staging(home) as staged:
        issued, before = bundle_archive.extract(archive, public_key, staged), state(home)
        if issued < before.issued:
            raise BundleError("This station has had a later bundle. To go back, run `retriage bundle rollback`.")
        return _update(home, _admit(home, staged), before.model_copy(update={"issued": issued, "refused": None}))


def install_folder(home: Home, folder: Path) -> Bundle:
    """Install a bundle that was trained here, on its operator's word."""
    with _staging(home) as staged:
        _copy(Bundle.open(folder), staged)
        return _update(home, _admit(home, staged), state(home))


def prove(bundle: Bundle, cache: Path | None = None) -> None:
    """Check every hash, and every graph's known answer on this machine's own backend."""
    from models.engine import Engine
    from models.runtimes.runtime import Runtime

    bundle.verify()
    try:
        Engine(bundle, cache=cache).warm_up()
        runtime = Runtime(bundle, cache=cache)
        for name in bundle.files:
            if name.endswith(".onnx"):  # those that load only for a rare kind of image too
                runtime.graph(name)
    except (KeyError, ValueError) as error:
        raise BundleError("The bundle is incomplete, or was made for another release of Retriage.") from error


def refuse(home: Home, issued: int, reason: str) -> None:
    """Remember a bad update, so that it is shown and not fetched again."""
    with _staging(home):
        _save(home, state(home).model_copy(update={"issued": issued, "refused": reason}))


def install_overlay(home: Home, folder: Path) -> Bundle:
    """Use an adaptation that was sealed on `base(home)`."""
    with _staging(home) as staged:
        parent = base(home)
        overlay = Bundle.open(folder, parent)
        # An upgrade of the software would replace the shipped parent.
        if not parent.folder.is_relative_to(home.bundles):
            _copy(parent, staged)
            _keep(home, staged, parent.hash)
        _copy(overlay, staged)
        _admit(home, staged, parent)
        return _switch(home, state(home), Choice(base=parent.hash, overlay=overlay.hash))


def remove_overlay(home: Home) -> Bundle:
    with _staging(home):
        before = state(home)
        if not before.current.overlay:
            raise DeviceError("This site has no adaptation.")
        shipped = before.current.base == Bundle.open().hash or _superseded(before)
        return _switch(home, before, Choice(base=before.waiting or (None if shipped else before.current.base)))


def activate(home: Home) -> Bundle:
    """Switch to the update that is waiting. The adaptation stays with its parent, for `roll_back`."""
    with _staging(home):
        before = state(home)
        if not (before.waiting or _superseded(before)):
            raise DeviceError("No model update is waiting.")
        return _switch(home, before, Choice(base=before.waiting))


def roll_back(home: Home) -> Bundle:
    with _staging(home):
        before = state(home)
        if before.previous is None:
            raise DeviceError("There is no earlier bundle to go back to.")
        return _switch(home, before, before.previous)


def _superseded(now: State) -> str | None:
    """The earlier release whose bundle is still in use. A centre that publishes bundles chooses for itself."""
    kept = now.current.base
    return RELEASED[kept] if kept in RELEASED and not now.issued and kept != Bundle.open().hash else None


def _open(home: Home, choice: Choice) -> Bundle:
    parent = Bundle.open(home.bundles / choice.base) if choice.base else Bundle.open()
    return Bundle.open(home.bundles / choice.overlay, parent) if choice.overlay else parent


def _update(home: Home, bundle: Bundle, before: State) -> Bundle:
    if bundle.hash == before.current.base:
        _save(home, before.model_copy(update={"waiting": None}))
    elif before.current.overlay:
        _save(home, before.model_copy(update={"waiting": bundle.hash}))
    else:
        _switch(home, before.model_copy(update={"waiting": None}), Choice(base=bundle.hash))
    return bundle


def _switch(home: Home, before: State, choice: Choice) -> Bundle:
    bundle = _open(home, choice)
    bundle.verify()
    Table.load(home).check(bundle.parts)
    if choice != before.current:
        waiting = None if before.waiting == choice.base else before.waiting
        _save(home, before.model_copy(update={"current": choice, "previous": before.current, "waiting": waiting}))
    return bundle


def _save(home: Home, new: State) -> None:
    files.write(home.bundles / "state.json", new.model_dump_json().encode())
    kept = {new.waiting, *dict(new.current).values(), *dict(new.previous or Choice()).values()}
    for folder in home.bundles.glob("?" * 64):
        if folder.name not in kept:
            shutil.rmtree(folder)


def _admit(home: Home, staged: Path, parent: Bundle | None = None) -> Bundle:
    bundle = Bundle.open(staged, parent)
    Table.load(home).check(bundle.parts)
    prove(bundle, home.cache)
    return Bundle.open(_keep(home, staged, bundle.hash), parent)


def _copy(bundle: Bundle, staged: Path) -> None:
    from device.bundle_archive import member

    shutil.copyfile(bundle.folder / MANIFEST, member(staged, MANIFEST))
    for name in bundle.manifest.files:
        shutil.copyfile(bundle.path(name), member(staged, name))


def _keep(home: Home, staged: Path, name: str) -> Path:
    """File by file, so that installing a bundle again repairs it, even while it is in use."""
    folder = home.bundles / name
    for source in sorted(
        (path for path in staged.rglob("*") if path.is_file()), key=lambda path: path.name == MANIFEST
    ):
        target = folder / source.relative_to(staged)
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as file:
            os.fsync(file.fileno())
        source.replace(target)
        disk.sync(target.parent)
    disk.sync(home.bundles)
    return folder


@contextmanager
def _staging(home: Home) -> Iterator[Path]:
    """An empty folder, and the lock under which bundles change."""
    home.create().bundles.mkdir(mode=0o700, exist_ok=True)
    staged = home.scratch / "bundle"  # on the same file system, so that it can be renamed into place
    with FileLock(home.root / "bundles.lock", mode=0o600):
        shutil.rmtree(staged, ignore_errors=True)
        try:
            staged.mkdir()
            yield staged
        except OSError as error:
            raise DeviceError(f"Cannot install the bundle: {error}.") from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)
