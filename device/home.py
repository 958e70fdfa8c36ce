"""Where a station keeps its settings and data."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

from device.errors import DeviceError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls) -> "Home":
        chosen = os.environ.get("RETRIAGE_HOME")
        return cls(Path(chosen).expanduser().absolute() if chosen else user_data_path("retriage", appauthor=False))

    def create(self) -> "Home":
        """Make the folders, readable by their owner alone."""
        try:
            for folder in (self.root, self.keys, self.images, self.spool, self.letters, self.scratch):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder.chmod(0o700)
        except OSError as error:
            raise DeviceError(f"Cannot keep data in {self.root}: {error.strerror}. Set RETRIAGE_HOME.") from error
        return self

    @property
    def settings(self) -> Path:
        return self.root / "settings.toml"

    @property
    def table(self) -> Path:
        return self.root / "triage.toml"

    @property
    def database(self) -> Path:
        return self.root / "station.db"

    @property
    def tombstones(self) -> Path:
        return self.root / "tombstones"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def images(self) -> Path:
        return self.root / "images"

    @property
    def spool(self) -> Path:
        return self.root / "spool"

    @property
    def letters(self) -> Path:
        """Holds `<visit id>-*.pdf`, which erasure and corrections delete."""
        return self.root / "letters"

    @property
    def bundles(self) -> Path:
        return self.root / "bundles"

    @property
    def cache(self) -> Path:
        """Compiled models. They belong to the machine, and hold nothing about any patient."""
        return user_cache_path("retriage", appauthor=False)

    @property
    def scratch(self) -> Path:
        """Work in hand that holds patients' data, and so stays out of the system's temporary folder."""
        return self.root / "scratch"

    @property
    def restoring(self) -> Path:
        """Exists only while a restore is swapping files."""
        return self.root / "restoring"

    @property
    def lock(self) -> Path:
        return self.root / "station.lock"

    @property
    def sync_lock(self) -> Path:
        return self.root / "sync.lock"

    @property
    def log(self) -> Path:
        return self.root / "station.log"
