"""Finding new files by looking, at a fixed small cost however many there are. A network share sends no events."""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from firmware_bridge import uptime
from firmware_bridge.formats.files import is_clutter
from firmware_bridge.routes.folder_ledger import Stamp

ROUND_SECONDS = 0.25
_FOLDER_BUDGET, _FILE_BUDGET = 0.005 * ROUND_SECONDS, 0.002 * ROUND_SECONDS
"""Processor time for each round."""
_LONGEST_WAIT = 0.1
"""On a share, where the time goes in waiting."""
_COARSEST_CLOCK = 2.5
"""FAT keeps times to two seconds, so a second change can hide behind the time of the first."""


@dataclass(slots=True)
class _Folder:
    checked: float = uptime.UNKNOWN
    """When it was last seen to hold no more than `entries`."""
    identity: tuple[int, int] | None = None
    modified: tuple[int, int] | None = None
    list_again_at: float | None = None
    entries: dict[str, Stamp | None] = field(default_factory=dict)
    """None for what is not an export."""

    def recognise(self, status: os.stat_result) -> None:
        """What was seen of a bare mount point says nothing of the share that covers it."""
        identity = status.st_dev, status.st_ino
        if self.identity not in (None, identity):
            self.lose_sight()
        self.identity = identity

    def lose_sight(self) -> None:
        """Whatever it holds next may have come at any time."""
        self.checked, self.modified = uptime.UNKNOWN, None
        self.entries.clear()


class Sighting(NamedTuple):
    """A file that is new or changed."""

    path: str
    stamp: Stamp
    earliest: float
    """When it was last seen to be absent or unchanged, by `uptime`."""


class Patrol:
    def __init__(self, root: str, private: Path) -> None:
        """No link into `private` is followed."""
        self._root, self._private = root, private.resolve()
        self._trees = {root: Path(root).resolve()}
        """Where the root, and each link that is followed, leads."""
        self._sightings: list[Sighting] = []
        self._folders = {root: _Folder()}
        self._busy_folders: deque[str] = deque(maxlen=8)
        self._busy_files: deque[tuple[str, float]] = deque(maxlen=8)
        self._folder_tour, self._file_tour = self._tour_folders(), self._tour_files(uptime.now())
        self.closed: set[str] = set()
        """Subfolders that could not be listed."""

    def survey(self) -> list[Sighting]:
        """List everything."""
        self._check(self._root)
        return self._hand_over()

    def round(self) -> list[Sighting]:
        """Look where files came lately, then go on with the tours of all folders and all files."""
        for path in {self._root, *self._busy_folders}:
            self._check(path)
        now = uptime.now()
        recent = list(self._busy_files)
        self._busy_files = deque(((path, now) for path, _ in recent), self._busy_files.maxlen)
        for path, checked in recent:
            self._check_file(path, checked)
        for tour, budget in ((self._folder_tour, _FOLDER_BUDGET), (self._file_tour, _FILE_BUDGET)):
            processor, clock = time.thread_time() + budget, time.monotonic() + _LONGEST_WAIT
            while next(tour) and time.thread_time() < processor and time.monotonic() < clock:
                pass
        return self._hand_over()

    def _hand_over(self) -> list[Sighting]:
        sightings, self._sightings = self._sightings, []
        return sightings

    def _tour_folders(self) -> Iterator[bool]:
        while True:
            for path in list(self._folders):
                self._check(path)
                yield True
            yield False

    def _tour_files(self, earliest: float) -> Iterator[bool]:
        """Overwriting a file does not change its folder's time."""
        while True:
            started = uptime.now()
            for path, folder in list(self._folders.items()):
                for name in list(folder.entries):
                    self._check_file(path + os.sep + name, earliest)
                    yield True
            earliest = started
            yield False

    def _check(self, path: str) -> None:
        if (folder := self._folders.get(path)) is None:
            return
        now = uptime.now()
        try:
            status = os.stat(path)  # noqa: PTH116  Paths stay strings here: there may be a million.
            folder.recognise(status)
            modified = status.st_mtime_ns, status.st_ctime_ns
            changed = modified != folder.modified
            if changed or (folder.list_again_at is not None and time.monotonic() > folder.list_again_at):
                self._list(path, folder)
                folder.modified = modified
                folder.list_again_at = time.monotonic() + _COARSEST_CLOCK if changed else None
                if changed and path not in self._busy_folders:
                    self._busy_folders.append(path)
                folder.checked = now
            elif folder.list_again_at is None:
                folder.checked = now
        except OSError as error:
            if path == self._root:
                raise
            away = isinstance(error, FileNotFoundError) and os.path.islink(path)  # noqa: PTH114  Its share may return.
            if isinstance(error, FileNotFoundError | NotADirectoryError) and not away:
                self._forget(path)
            else:
                self.closed.add(path)
                folder.lose_sight()
            return
        self.closed.discard(path)

    def _list(self, path: str, folder: _Folder) -> None:
        with os.scandir(path) as listing:
            entries = {entry.name: entry for entry in listing}
        folder.recognise(os.stat(path))  # noqa: PTH116  The share may have returned just now.
        for name in folder.entries.keys() - entries.keys():
            del folder.entries[name]
        for name in entries.keys() - folder.entries.keys():
            entry = entries[name]
            with suppress(FileNotFoundError):
                if is_clutter(name) or name == "lost+found":
                    folder.entries[name] = None
                elif os.path.isfile(entry) if entry.is_symlink() else entry.is_file():  # noqa: PTH113
                    self._report(entry.path, folder, name, Stamp.of(entry.stat()), folder.checked)
                elif self._follows(entry.path) if entry.is_symlink() else entry.is_dir():
                    folder.entries[name] = None
                    elsewhere = entry.is_symlink() or os.path.ismount(entry)
                    self._folders.setdefault(entry.path, _Folder(uptime.UNKNOWN if elsewhere else folder.checked))
                    self._check(entry.path)

    def _follows(self, link: str) -> bool:
        """Not to what is watched already, nor to a folder above it, which would lead round in a circle."""
        target = Path(os.path.realpath(link))
        others = (self._private, *(tree for path, tree in self._trees.items() if path != link))
        if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in others):
            return False
        self._trees[link] = target
        return True

    def _forget(self, path: str) -> None:
        del self._folders[path]
        self._trees.pop(path, None)
        self.closed.discard(path)
        parent, _, name = path.rpartition(os.sep)
        if above := self._folders.get(parent):
            above.entries.pop(name, None)
            above.list_again_at = 0

    def _check_file(self, path: str, earliest: float) -> None:
        parent, _, name = path.rpartition(os.sep)
        if (folder := self._folders.get(parent)) and (before := folder.entries.get(name)):
            with suppress(OSError):
                if (stamp := Stamp.of(os.stat(path)))[:3] != before[:3]:  # noqa: PTH116
                    self._report(path, folder, name, stamp, earliest)

    def _report(self, path: str, folder: _Folder, name: str, stamp: Stamp, earliest: float) -> None:
        folder.entries[name] = stamp
        self._busy_files.append((path, uptime.now()))
        self._sightings.append(Sighting(path, stamp, earliest))
