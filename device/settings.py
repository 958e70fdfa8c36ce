"""`settings.toml`. A mistyped setting is an error, never a silent default."""

from typing import Annotated, Any

import tomli_w
from pydantic import Field, ValidationError

from device import files
from device.errors import DeviceError
from device.home import Home
from device.intake import Text
from firmware_bridge.settings import CameraSettings
from models.reliability import Frozen


class Site(Frozen):
    name: Text = ""
    hospital: Text = ""
    emergency_phone: Text = ""


class Grading(Frozen):
    backend: str | None = None
    """Left out, the fastest that gives the known answers."""


class Storage(Frozen):
    keep_images_days: Annotated[int, Field(ge=1, le=36_500, strict=True)] | None = None
    """Left out, images are kept for ever. Results always are."""
    warn_below_gb: Annotated[float, Field(ge=0, strict=True)] = 5


class Settings(Frozen):
    """From the file alone: the screen and a station under systemd have different environments, and must agree."""

    site: Site = Site()
    camera: CameraSettings = CameraSettings()
    grading: Grading = Grading()
    storage: Storage = Storage()

    @classmethod
    def load(cls, home: Home) -> "Settings":
        return cls._checked(files.read_toml(home.settings) if home.settings.exists() else {}, f"In {home.settings}, ")

    def changed(self, **sections: Any) -> "Settings":
        """With these sections replaced, each by a model or a dict."""
        return self._checked({**self.model_dump(), **sections}, "")

    def save(self, home: Home) -> None:
        """A running station takes them up within a second or two."""
        files.write(home.create().settings, tomli_w.dumps(self.model_dump(mode="json", exclude_none=True)).encode())

    @property
    def is_set_up(self) -> bool:
        return bool(self.site.name)

    @classmethod
    def _checked(cls, sections: dict[str, Any], where: str) -> "Settings":
        try:
            return cls.model_validate(sections)
        except ValidationError as error:
            raise DeviceError(where + files.explain(error)) from error
