"""Which files of a folder are exports."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from firmware_bridge.formats.heyex_export import companions

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "dicomdir", "$recycle.bin", "system volume information", "@eadir"})
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".lock", "~")


def is_clutter(name: str) -> bool:
    """What operating systems leave in folders, and the names under which programs write before they rename."""
    name = name.lower()
    return name.startswith((".", "~$")) or name.endswith(_UNFINISHED) or name in _CLUTTER


def find(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path that is no folder, and the exports under each that is, in order of name.

    The pictures of a Heidelberg XML export are left out, since they are read through their XML file.
    """
    for path in _without_parts(list(paths)):
        if not path.is_dir():
            yield path
            continue
        closed: list[OSError] = []
        visited: set[Path] = set()
        for folder, subfolders, names in os.walk(path, onerror=closed.append, followlinks=True):
            real = Path(folder).resolve()
            if real in visited or real in path.resolve().parents:  # A link that leads round in a circle.
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not is_clutter(name))
            yield from _without_parts([Path(folder, name) for name in sorted(names) if not is_clutter(name)])
        yield from (Path(error.filename) for error in closed)  # Reading one gives the reason.


def _without_parts(paths: list[Path]) -> list[Path]:
    parts = {part for path in paths for part in companions(path)}
    return [path for path in paths if path not in parts]
