"""A folder of graphs, arrays and a manifest: everything that grading needs, and no pickles."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from models.errors import BundleError
from models.manifest import Manifest, Part

DEFAULT = Path(__file__).parent / "weights"
MANIFEST = "manifest.json"
_REINSTALL = "Install the bundle again, or roll back to the previous one."


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    hash: str
    """SHA-256 of the manifest, which holds the hash of every other file."""
    parent: "Bundle | None" = None

    @classmethod
    def open(cls, folder: Path = DEFAULT, parent: "Bundle | None" = None) -> "Bundle":
        """Open a bundle, or with `parent` a site's overlay on it. Files are verified as they are first used."""
        try:
            text = (folder / MANIFEST).read_bytes()
            manifest = Manifest.model_validate_json(text)
        except OSError as error:
            raise BundleError(f"There is no model bundle in {folder}: {error.strerror}.") from error
        except ValidationError as error:
            raise BundleError(f"The manifest in {folder} is damaged or from a newer release. {_REINSTALL}") from error
        if manifest.parent != (parent.hash if parent else None):
            raise BundleError(f"The adaptation in {folder} was fitted to another bundle. Run `retriage adapt` again.")
        return cls(folder, manifest, hashlib.sha256(text).hexdigest(), parent)

    @property
    def parts(self) -> Mapping[str, Part]:
        return {**(self.parent.parts if self.parent else {}), **self.manifest.parts}

    @property
    def files(self) -> Mapping[str, str]:
        return {**(self.parent.files if self.parent else {}), **self.manifest.files}

    def path(self, name: str) -> Path:
        """The file called `name`, once its hash has been checked."""
        if name not in self.manifest.files and self.parent:
            return self.parent.path(name)
        path = self.folder / name
        inside = path.resolve().is_relative_to(self.folder.resolve())
        if not (inside and path.is_file() and _sha256(path) == self.manifest.files.get(name)):
            raise BundleError(f"The model file {name} is missing or damaged. {_REINSTALL}")
        return path

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        with np.load(self.path(name), allow_pickle=False) as archive:
            return dict(archive)

    def verify(self) -> None:
        for name in self.files:
            self.path(name)


def seal(folder: Path, parts: Mapping[str, Part], version: str, parent: Bundle | None = None) -> Bundle:
    """Write the manifest for the files now in `folder`, keeping the parts that it already has besides `parts`."""
    kept = Bundle.open(folder, parent).manifest.parts if (folder / MANIFEST).exists() else {}
    merged = dict(sorted({**kept, **parts}.items()))
    files = sorted(path for name in merged for path in (folder / name).iterdir())
    manifest = Manifest(
        version=version,
        parent=parent.hash if parent else None,
        parts=merged,
        files={path.relative_to(folder).as_posix(): _sha256(path) for path in files},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return Bundle.open(folder, parent)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
