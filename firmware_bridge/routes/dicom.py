"""A DICOM receiver: C-ECHO and C-STORE (PS3.4, annexes A and B)."""

import logging
import socket
from contextlib import ExitStack, suppress
from io import BytesIO
from ipaddress import IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import IO, Any

from pydicom import uid
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.transport import ThreadedAssociationServer

from firmware_bridge import limits, sop_classes, uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.settings import DicomSettings
from firmware_bridge.source import Source
from firmware_bridge.spool import Origin, Spool

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
VERIFICATION = "1.2.840.10008.1.1"
SILENCE_SECONDS = 60.0

SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *(uid.JPEGBaseline8Bit, uid.JPEGLossless, uid.JPEGLosslessSV1),
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.RLELossless),
)
LAST_RESORT = uid.JPEGExtended12Bit
"""Read at 8 bits only."""

logging.getLogger("pynetdicom").propagate = False  # Its messages hold UIDs, which embed the time of capture.


class DicomSource(Source):
    route = "dicom"

    def __init__(self, settings: DicomSettings, spool: Spool) -> None:
        super().__init__(spool)
        self._settings = settings
        self._transfers: dict[Association, list[_Transfer]] = {}
        self.port = settings.port
        """The port in use, which the system chooses when the setting is 0."""

    def _serve(self) -> None:
        server = listen(self._settings, self)
        self.port = server.server_address[1]
        server.timeout = 0.2
        self._report_ready()
        try:
            while not self._stopping.is_set():
                server.handle_request()
        finally:
            server.server_close()
            for association in server.active_associations:
                association.abort()

    def _report_ready(self) -> None:
        self._report("ready", f"Listening on {self._settings.host}:{self.port} as {self._settings.ae_title}.")

    def admits(self, connection: socket.socket, host: str) -> bool:
        peer = ip_address(host.partition("%")[0])
        if isinstance(peer, IPv6Address) and peer.ipv4_mapped:
            peer = peer.ipv4_mapped
        if self._settings.allowed_hosts:
            allowed = any(peer in ip_network(network) for network in self._settings.allowed_hosts)
        else:
            allowed = peer.is_loopback or host == connection.getsockname()[0]
        if not allowed:
            self._report("warning", f"Refused {peer}. If that is the camera, add it to allowed_hosts.")
        return allowed

    def handlers(self) -> list[Any]:
        return [
            (evt.EVT_REQUESTED, _follow_senders_order),
            (evt.EVT_REJECTED, self._on_rejected),
            (evt.EVT_PDU_RECV, self._on_pdu),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_CONN_CLOSE, self._on_close),
        ]

    def _on_rejected(self, event: evt.Event) -> None:
        title, allowed = event.assoc.requestor.ae_title, self._settings.allowed_ae_titles
        if allowed and title not in allowed:
            self._report("warning", f"Refused AE title {title}. If that is the camera, add it to allowed_ae_titles.")

    def _on_pdu(self, event: evt.Event) -> None:
        """Give each new message a data set that goes straight to the spool's disk."""
        dimse = event.assoc.dimse
        if isinstance(event.pdu, P_DATA_TF) and dimse.message is None:
            dimse.message = message = DIMSEMessage()
            message.data_set = transfer = _Transfer(self.spool, event.assoc, message)
            transfers = self._transfers.setdefault(event.assoc, [])
            transfers[:] = [*(earlier for earlier in transfers if earlier.file), transfer]
        elif isinstance(event.pdu, P_DATA_TF) and self.state.condition != "receiving":
            self._report("receiving", f"Receiving from {event.assoc.requestor.ae_title}.")

    def _on_store(self, event: evt.Event) -> int:
        transfer: _Transfer = event.request.DataSet  # type: ignore[union-attr, assignment]
        self._transfers[event.assoc].remove(transfer)
        try:
            if transfer.failure:
                raise transfer.failure
            if transfer.file is None:
                return CANNOT_UNDERSTAND
            transfer.file.flush()
            name = f"DICOM from {event.assoc.requestor.ae_title}"
            self.spool.adopt(Path(transfer.file.name), Origin("dicom", name, transfer.began))
        except (OSError, BridgeError) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else error
            self._report("down", f"The last file was refused. {reason}")
            return OUT_OF_RESOURCES
        finally:
            transfer.discard()
        self._report_ready()
        return SUCCESS

    def _on_close(self, event: evt.Event) -> None:
        for transfer in self._transfers.pop(event.assoc, ()):
            transfer.discard()
        if self.state.condition == "receiving":
            self._report_ready()


class _Transfer(BytesIO):
    """pynetdicom would keep a data set in memory or in /tmp, without limit, and leave it there after an abort."""

    def __init__(self, spool: Spool, association: Association, message: DIMSEMessage) -> None:
        super().__init__()
        self._spool, self._association, self._message = spool, association, message
        self._cleanup = ExitStack()
        self.began = uptime.now()
        self.file: IO[bytes] | None = None
        self.failure: OSError | BridgeError | None = None

    def write(self, data: Any, /) -> int:
        if self.failure is None and len(data):
            try:
                if self.file is None:
                    self.file = self._cleanup.enter_context(self._spool.draft())
                    self.file.write(bytes(128) + b"DICM" + self._file_meta())
                limits.check_bytes(self.file.tell() + len(data))
                self.file.write(data)
            except (OSError, BridgeError) as error:
                self.failure = error  # The rest is drained, so that the sender can be told why.
                self.discard()
        return len(data)

    def discard(self) -> None:
        self.file = None
        with suppress(OSError):  # Closing flushes, which fails again on a full disk.
            self._cleanup.close()

    def _file_meta(self) -> bytes:
        command = self._message.command_set
        context = next(cx for cx in self._association.accepted_contexts if cx.context_id == self._message.context_id)
        return encode_file_meta(
            create_file_meta(
                sop_class_uid=command.AffectedSOPClassUID,
                sop_instance_uid=command.AffectedSOPInstanceUID,
                transfer_syntax=context.transfer_syntax[0],
            )
        )


def _follow_senders_order(event: evt.Event) -> None:
    """Take the transfer syntax that the sender lists first: it may be unable to convert, or convert with loss."""
    wanted: dict[str, list[str]] = {}
    for context in event.assoc.requestor.requested_contexts:
        if context.abstract_syntax in (*sop_classes.ACCEPTED, VERIFICATION):
            syntaxes = wanted.setdefault(str(context.abstract_syntax), [])
            syntaxes += (syntax for syntax in context.transfer_syntax if syntax in SYNTAXES)
    event.assoc.acceptor.supported_contexts = [
        build_context(sop_class, [*syntaxes, *SYNTAXES, LAST_RESORT]) for sop_class, syntaxes in wanted.items()
    ]


def listen(settings: DicomSettings, source: DicomSource | None = None) -> ThreadedAssociationServer:
    """Bind the port. With no source, nobody is admitted."""

    class Server(ThreadedAssociationServer):
        def verify_request(self, request: Any, client_address: Any) -> bool:
            # pynetdicom times out only between packets. A cable pulled within one would hold an association for ever.
            request.settimeout(SILENCE_SECONDS)
            return source is not None and source.admits(request, client_address[0])

    entity = AE(settings.ae_title)
    entity.add_supported_context(VERIFICATION)
    entity.require_calling_aet = list(settings.allowed_ae_titles)
    entity.network_timeout = SILENCE_SECONDS
    entity.maximum_pdu_size = 1 << 20
    address = settings.host, settings.port
    try:
        server = entity.make_server(address, evt_handlers=source.handlers() if source else [], server_class=Server)
    except OSError as error:
        raise BridgeError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}.") from error
    assert isinstance(server, Server)
    return server
