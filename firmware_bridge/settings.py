"""The `[camera]` settings. A route is on when its table is present."""

from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

AETitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]
"""DICOM PS3.5, table 6.2-1: up to 16 ASCII characters, with no backslash."""


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class FolderSettings(_Table):
    path: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
    grade_existing: bool = False
    """Also grade what the folder held when it was first watched."""
    settle_seconds: float = Field(default=2.0, gt=0, le=600)
    """How long a file on a network share must stay unchanged, since its writer cannot be seen from here."""


class DicomSettings(_Table):
    host: Annotated[str, AfterValidator(lambda host: str(ip_address(host)))] = "127.0.0.1"
    port: int = Field(default=11112, ge=0, le=65535)
    ae_title: AETitle = "RETRIAGE"
    allowed_ae_titles: tuple[AETitle, ...] = ()
    """Any, when empty."""
    allowed_hosts: tuple[Annotated[str, AfterValidator(lambda host: str(ip_network(host, strict=False)))], ...] = ()
    """Addresses or networks. Only this computer, when empty."""


class SerialSettings(_Table):
    port: str = Field(min_length=1)
    baud: int = Field(default=115_200, gt=0)


class CameraSettings(_Table):
    folder: FolderSettings | None = None
    dicom: DicomSettings | None = None
    serial: SerialSettings | None = None
