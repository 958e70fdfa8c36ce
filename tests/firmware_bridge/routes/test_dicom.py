import errno
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE

from device.clinic import Clinic
from device.grading import unreadable
from device.home import Home
from device.reception import Delivery
from firmware_bridge import disk, formats, limits, sop_classes, uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.routes import dicom as route
from firmware_bridge.routes.dicom import DicomSource
from firmware_bridge.settings import DicomSettings
from firmware_bridge.simulator.dicom import DicomCamera
from firmware_bridge.simulator.shot import Shot
from tests.firmware_bridge.samples import colour, compressed, dataset, dicom, encoded, grey, until

SLICES = [grey(seed, 200, 300) for seed in range(3)]
SHOT = Shot(SLICES, "L", "A17")
# pynetdicom installs programs of the same names.
DCMTK = Path(shutil.which("dcmconv") or "").parent
needs_dcmtk = pytest.mark.skipif(not shutil.which("dcmconv"), reason="needs DCMTK")


@pytest.fixture
def listen(spool):
    @contextmanager
    def run(**settings):
        with DicomSource(DicomSettings(port=0, **settings), spool) as source:
            until(lambda: source.state.condition == "ready")
            yield source, DicomCamera("127.0.0.1", source.port)

    return run


@contextmanager
def associate(source, *contexts):
    entity = AE("CAMERA")
    for context in contexts:
        entity.add_requested_context(*context)
    association = entity.associate("127.0.0.1", source.port)
    yield association
    association.release()


def test_a_volume_is_in_the_spool_when_success_is_sent(listen, spool):
    with listen() as (_, camera):
        camera.echo()
        before = uptime.now()
        camera.send(SHOT)
        [arrival] = spool.waiting()
    [capture] = formats.read(arrival.path)
    np.testing.assert_array_equal(capture.frames, SLICES)
    assert (capture.eye, capture.patient_id, arrival.origin.route) == ("L", "A17", "dicom")
    assert before < arrival.origin.began < uptime.now()


def test_every_class_is_accepted_from_a_sender_of_only_jpeg_baseline(listen, spool):
    contexts = [(sop_class, uid.JPEGBaseline8Bit) for sop_class in sop_classes.ACCEPTED]
    with listen() as (source, _), associate(source, *contexts) as association:
        for sop_class in sop_classes.ACCEPTED:
            assert association.send_c_store(compressed([colour()], SOPClassUID=sop_class)).Status == 0
    assert len(spool.waiting()) == len(sop_classes.ACCEPTED)


def test_the_senders_first_usable_syntax_is_taken_and_other_classes_are_not(listen):
    offers = [uid.MPEG2MPML, uid.JPEGExtended12Bit, uid.JPEG2000Lossless, uid.ImplicitVRLittleEndian]
    with listen() as (source, _), associate(source, (sop_classes.TOMOGRAPHY, offers), (uid.CTImageStorage,)) as link:
        assert [context.transfer_syntax for context in link.accepted_contexts] == [[uid.JPEG2000Lossless]]


def test_a_resend_succeeds_and_is_stored_once(listen, spool):
    made = SHOT.dataset()
    with listen() as (source, _), associate(source, (made.SOPClassUID,)) as association:
        assert [association.send_c_store(made).Status for _ in range(2)] == [0, 0]
    assert len(spool.waiting()) == 1


def test_a_scan_that_is_also_exported_is_stored_once_unless_it_differs(listen, spool, home, tmp_path):
    def stored(path):
        graded = [(capture, unreadable("")) for capture in formats.read(path)]
        return len(Clinic(Home(home)).reception.record(Delivery(disk.sha256(path), 0, 0), graded))

    def exported(**changes):
        made.update(changes)
        (tmp_path / "export").write_bytes(dicom(made))
        return tmp_path / "export"

    made = SHOT.dataset()
    with listen() as (source, _), associate(source, (made.SOPClassUID, uid.ImplicitVRLittleEndian)) as association:
        association.send_c_store(made)
    assert (stored(spool.take().path), stored(exported())) == (1, 0)
    changes = {"PatientID": "B2", "ImageLaterality": "R", "SOPInstanceUID": "1.2", "PixelData": made.PixelData[::-1]}
    assert [stored(exported(**{name: value})) for name, value in changes.items()] == [1] * 4


@needs_dcmtk
@pytest.mark.parametrize(
    ("made", "options"),
    [
        (dataset(SLICES), []),
        (dataset(SLICES), ["-xi", "--max-send-pdu", "4096"]),
        (dataset(SLICES), ["-xd", "+C"]),
        (compressed([colour()]), ["-xy", "+C"]),
        (compressed(SLICES, uid.JPEG2000Lossless), ["-xv"]),
        (dataset([colour()], SOPClassUID=sop_classes.WIDE_FIELD[1]), []),
    ],
    ids=["explicit", "implicit", "deflated", "jpeg", "jpeg 2000", "wide field"],
)
def test_dcmtk(listen, spool, read, tmp_path, made, options):
    [expected] = read(dicom(made), "sent")
    with listen() as (source, _):
        peer = ["127.0.0.1", str(source.port)]
        subprocess.run([DCMTK / "echoscu", *peer], check=True, timeout=60)
        subprocess.run([DCMTK / "storescu", "-R", *options, *peer, tmp_path / "sent"], check=True, timeout=60)
    np.testing.assert_array_equal(formats.read(spool.take().path)[0].frames, expected.frames)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"allowed_ae_titles": ["SPECTRALIS"]}, "AE title SIMULATOR"), ({"allowed_hosts": ["127.0.0.9"]}, "127.0.0.1")],
)
def test_a_stranger_is_refused_and_named(listen, spool, settings, words):
    with listen(**settings) as (source, camera):
        with pytest.raises(BridgeError, match="did not take the call"):
            camera.send(SHOT)
        until(lambda: f"Refused {words}" in source.state.detail)
        assert source.state.condition == "warning"
    assert not spool.waiting()


def test_the_simulator_says_when_the_call_ends_before_its_file(listen, monkeypatch):
    send = Association.send_c_store
    monkeypatch.setattr(Association, "send_c_store", lambda call, data: call.abort() or send(call, data))
    with listen() as (_, camera), pytest.raises(BridgeError, match="hung up"):
        camera.send(SHOT)


def test_a_listed_sender_is_admitted(listen, spool, tmp_path):
    (tmp_path / "scan.png").write_bytes(encoded(SLICES[0]))
    with listen(allowed_ae_titles=["SIMULATOR"], allowed_hosts=["127.0.0.0/24"]) as (_, camera):
        camera.send(tmp_path / "scan.png")
    np.testing.assert_array_equal(formats.read(spool.take().path)[0].frames, SLICES[:1])


@pytest.mark.parametrize("fault", ["disk", "size"])
def test_a_file_that_is_not_safe_on_disk_gets_no_success(listen, spool, monkeypatch, fault):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with listen() as (source, camera):
        with monkeypatch.context() as patch:
            patch.setattr(*((os, "fsync", full) if fault == "disk" else (limits, "MAX_BYTES", 100_000)))
            with pytest.raises(BridgeError, match="A700"):
                camera.send(SHOT)
        assert (source.state.condition, spool.waiting(), list(spool.incoming.iterdir())) == ("down", [], [])
        camera.send(SHOT)
        assert source.state.condition == "ready"


def test_a_transfer_that_breaks_off_leaves_nothing(listen, spool):
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.DataSet = 1, BytesIO(bytes(100_000))
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = sop_classes.TOMOGRAPHY, "1.2.3"
    message.primitive_to_message(request)
    with listen() as (source, _), associate(source, (sop_classes.TOMOGRAPHY,)) as association:
        for fragment in list(message.encode_msg(1, 16_000))[:-1]:
            association.dul.send_pdu(fragment)
        until(lambda: list(spool.incoming.iterdir()) and source.state.condition == "receiving")
        association.abort()
        until(lambda: source.state.condition == "ready")
    assert (spool.waiting(), list(spool.incoming.iterdir())) == ([], [])


def test_it_takes_its_port_once_that_is_free(spool):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with DicomSource(DicomSettings(port=port), spool) as source:
            until(lambda: "in use" in source.state.detail)
            holder.close()
            until(lambda: source.state.condition == "ready")
            DicomCamera("127.0.0.1", port).echo()


def test_a_camera_unplugged_in_mid_packet_is_given_up(listen, monkeypatch):
    monkeypatch.setattr(route, "SILENCE_SECONDS", 0.2)
    with listen() as (source, _), socket.create_connection(("127.0.0.1", source.port), timeout=20) as camera:
        camera.sendall(b"\x01\0\0\0\1\0" + bytes(10))  # 10 of a request's 256 bytes
        assert camera.recv(1) == b""
