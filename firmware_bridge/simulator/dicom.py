"""A camera that pushes DICOM."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom import dcmread
from pydicom.dataset import Dataset
from pydicom.errors import InvalidDicomError
from pynetdicom import AE
from pynetdicom.association import Association

from firmware_bridge import formats
from firmware_bridge.errors import BridgeError
from firmware_bridge.routes.dicom import SUCCESS, VERIFICATION
from firmware_bridge.simulator.shot import Camera, Shot


class DicomCamera(Camera):
    def __init__(self, host: str, port: int, called_ae: str = "RETRIAGE", calling_ae: str = "SIMULATOR") -> None:
        self._host, self._port, self._called, self._calling = host, port, called_ae, calling_ae

    def echo(self) -> None:
        with self._associate(VERIFICATION) as association:
            self._check(association.send_c_echo())

    def send(self, picture: Shot | Path) -> None:
        for dataset in [picture.dataset()] if isinstance(picture, Shot) else _datasets(picture):
            with self._associate(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID) as association:
                self._check(association.send_c_store(dataset))

    @contextmanager
    def _associate(self, sop_class: str, syntax: str | None = None) -> Iterator[Association]:
        entity = AE(self._calling)
        entity.connection_timeout = 10
        entity.add_requested_context(sop_class, syntax)
        association = entity.associate(self._host, self._port, ae_title=self._called)
        if not association.is_established:
            raise BridgeError(
                f"{self._host}:{self._port} did not take the call. Is the station running, and is "
                f"this computer allowed, as {self._calling}?"
            )
        try:
            yield association
        except RuntimeError as error:  # pynetdicom's word for an association that ended before the message.
            raise BridgeError("The station hung up.") from error
        finally:
            association.release()

    def _check(self, reply: Dataset) -> None:
        if "Status" not in reply:
            raise BridgeError("The station did not answer.")
        if reply.Status != SUCCESS:
            raise BridgeError(f"The station refused the file, with status {reply.Status:04X}.")


def free_port() -> int:
    """For a throwaway station to listen on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _datasets(path: Path) -> list[Dataset]:
    """A well-formed DICOM file as it is. Anything else is decoded and wrapped."""
    try:
        dataset = dcmread(path)
        if "SOPClassUID" in dataset and "SOPInstanceUID" in dataset and "TransferSyntaxUID" in dataset.file_meta:
            return [dataset]
    except (InvalidDicomError, OSError):
        pass
    return [Shot(each.frames, each.eye, each.patient_id, each.spacing).dataset() for each in formats.read(path)]
