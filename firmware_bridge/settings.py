"""The `[camera]` settings. A route is on when its table is present."""

import os
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator


def _ae_title(title: str) -> str:
    """DICOM PS3.5, table 6.2-1."""
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title is 1 to 16 plain ASCII characters, with no backslash")
    return title


def _address(host: str) -> str:
    return str(ip_address("127.0.0.1" if host.lower() == "localhost" else host))


def _network(host: str) -> str:
    return str(ip_network(host, strict=False)) if "/" in host else _address(host)


AETitle = Annotated[str, AfterValidator(_ae_title)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class FolderSettings(_Table):
    path: Path = Field(title="Export folder", description="Where the camera saves its pictures.")
    grade_existing: bool = Field(
        default=False, title="Grade old files", description="Also grade what the folder holds when it is first watched."
    )
    settle_seconds: float = Field(
        default=2.0,
        gt=0,
        le=600,
        title="Settling time",
        description="Seconds for which a file on a network share must stay unchanged.",
    )

    @field_validator("path", mode="before")
    @classmethod
    def _absolute(cls, path: object) -> Path:
        text = str(path).strip()
        if not text or not isinstance(path, str | Path):
            raise ValueError("name the folder where the camera saves its pictures")
        if text.startswith(("\\\\", "smb://")) or text[1:3] == ":\\":
            raise ValueError("mount the camera's share on this computer, and name the folder where it is mounted")
        return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  pathlib raises for "~typo".


class DicomSettings(_Table):
    host: Annotated[str, AfterValidator(_address)] = Field(
        default="127.0.0.1", title="Listen on", description="This computer's address on the camera's network."
    )
    port: int = Field(default=11112, ge=0, le=65535, title="Port", description="Enter the same on the camera.")
    ae_title: AETitle = Field(default="RETRIAGE", title="AE title", description="The station's DICOM name.")
    allowed_ae_titles: tuple[AETitle, ...] = Field(
        default=(), title="Camera's AE title", description="The names that may send. Any name, when empty."
    )
    allowed_hosts: tuple[Annotated[str, AfterValidator(_network)], ...] = Field(
        default=(),
        title="Camera's address",
        description="The addresses or networks that may send. Only this computer, when empty.",
    )


class SerialSettings(_Table):
    port: str = Field(min_length=1, title="Serial port", description="The bridge board's port, such as /dev/ttyACM0.")
    baud: int = Field(default=115_200, gt=0, lt=2**31, title="Baud rate", description="A USB board ignores it.")


class CameraSettings(_Table):
    folder: FolderSettings | None = None
    dicom: DicomSettings | None = None
    serial: SerialSettings | None = None
