import errno
import hashlib
import os
import random
import termios
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from cobs import cobs

from firmware_bridge import limits, protocol, trigger, uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.protocol import Data, Done, Offer, Reason, Refuse, Want
from firmware_bridge.routes.serial import Receiver, SerialSource, open_port
from firmware_bridge.settings import SerialSettings
from firmware_bridge.simulator.serial import SerialCamera
from tests.firmware_bridge.samples import until

CONTENT = random.Random(0).randbytes(200_000)
OFFER = Offer(hashlib.sha256(b"abcdef").digest(), 6, 90_000, b"L", "Ñ17".encode())
TAG = OFFER.tag


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "picture").write_bytes(CONTENT)
    return tmp_path / "picture"


@pytest.fixture
def station(spool, tmp_path):
    @contextmanager
    def run():
        source = SerialSource(SerialSettings(port=str(tmp_path / "port"), baud=3_000_000), spool)
        source.retry_seconds = 0.05
        with source:
            yield source

    return run


def board(tmp_path, noise=bytes):
    return SerialCamera(tmp_path / "port", noise, retry=0.05, patience=60)


def test_a_transfer_with_repeated_and_early_chunks(spool, monkeypatch):
    monkeypatch.setattr(uptime, "now", lambda: 1000.0)
    receiver = Receiver(spool)
    for message, answer in [
        (Data(TAG, 0, b"abc"), Refuse(TAG, Reason.NOT_OFFERED)),
        (OFFER, Want(TAG, 0)),
        (Data(TAG, 3, b"def"), Want(TAG, 0)),
        (Data(TAG, 0, b"abc"), Want(TAG, 3)),
        (Data(TAG, 0, b"abc"), Want(TAG, 3)),
        (Data(TAG, 3, b"def"), Done(TAG)),
        (Data(TAG, 3, b"def"), Done(TAG)),
        (OFFER, Done(TAG)),
    ]:
        assert receiver.answer(message) == answer
    [arrival] = spool.waiting()
    assert (arrival.path.read_bytes(), arrival.origin.eye, arrival.origin.patient_id) == (b"abcdef", "L", "Ñ17")
    assert arrival.origin.began == 1000 - 90


@pytest.mark.parametrize("chunk", [b"abcdeX", b"abcdefg"])
def test_content_that_differs_from_the_offer_starts_again(spool, chunk):
    receiver = Receiver(spool)
    receiver.answer(OFFER)
    assert receiver.answer(Data(TAG, 0, chunk)) == Refuse(TAG, Reason.WRONG_HASH)
    assert (receiver.answer(OFFER), spool.waiting()) == (Want(TAG, 0), [])


def test_an_offer_over_the_limit_is_refused(spool):
    assert Receiver(spool).answer(Offer(OFFER.sha256, limits.MAX_BYTES + 1)) == Refuse(TAG, Reason.TOO_LARGE)


def test_a_transfer_that_resumes_after_a_reboot_belongs_to_no_visit(spool, monkeypatch):
    offer = Offer(OFFER.sha256, 6, 0)
    Receiver(spool).answer(offer)
    monkeypatch.setattr(uptime, "_boot", lambda: "the next")
    receiver = Receiver(spool)
    receiver.answer(offer)
    receiver.answer(Data(TAG, 0, b"abcdef"))
    assert spool.take().origin.began == uptime.UNKNOWN


def test_a_picture_of_unknown_age_belongs_to_no_visit(spool):
    receiver = Receiver(spool)
    receiver.answer(Offer(OFFER.sha256, 6, protocol.UNKNOWN_AGE))
    receiver.answer(Data(TAG, 0, b"abcdef"))
    assert spool.take().origin.began == 0


def test_done_waits_for_the_disk(spool, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    receiver = Receiver(spool)
    receiver.answer(OFFER)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert receiver.answer(Data(TAG, 0, b"abcdef")) == Refuse(TAG, Reason.CANNOT_STORE)
    assert (receiver.answer(OFFER), len(spool.waiting())) == (Done(TAG), 1)


@pytest.mark.parametrize("fault", ["dropped", "doubled", "corrupted"])
def test_a_noisy_line(station, spool, picture, tmp_path, fault):
    generator, hits = random.Random(fault), []

    def noise(data):
        if generator.random() > 0.15:
            return data
        hits.append(at := generator.randrange(len(data)))
        byte = {"dropped": [], "doubled": [data[at]] * 2, "corrupted": [data[at] ^ 0x10]}[fault]
        return data[:at] + bytes(byte) + data[at + 1 :]

    with board(tmp_path, noise) as camera, station():
        camera.send(picture)
    assert len(hits) > 5
    assert [arrival.path.read_bytes() for arrival in spool.waiting()] == [CONTENT]


@pytest.mark.parametrize("break_", ["cable", "restart"])
def test_a_broken_transfer_resumes_where_it_stopped(station, spool, picture, tmp_path, break_):
    parser, offsets, stalled = protocol.Parser(), [], [True]

    def noise(data):
        chunks = [message.offset for message in parser.feed(data) if isinstance(message, Data)]
        offsets.extend(chunks)
        return b"" if stalled and chunks and chunks[0] > 100_000 else data

    with ThreadPoolExecutor() as pool, board(tmp_path, noise) as camera:
        with station() as source:
            sent = pool.submit(camera.send, picture)
            until(lambda: "51%" in source.state.detail and offsets[-1] > 100_000)
            broken = uptime.now()
            offsets.clear()
            if break_ == "cable":
                camera.unplug()
                until(lambda: source.state.condition == "down")
                stalled.clear()
                camera.plug_in()
                sent.result(60)
        with station():
            stalled.clear()
            sent.result(60)
    [arrival] = spool.waiting()
    assert arrival.path.read_bytes() == CONTENT
    assert min(offsets) > 100_000
    assert arrival.origin.began < broken


def test_a_board_that_falls_silent_is_noticed(station, tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(protocol, "SILENCE_SECONDS", 0.5)
    silent = []
    with board(tmp_path, lambda data: b"" if silent else data), station() as source:
        until(lambda: source.state.condition == "ready")
        silent.append(True)
        until(lambda: "No board answers" in source.state.detail)
        silent.clear()
        until(lambda: source.state.condition == "ready")


def test_a_board_of_another_version_is_named(station, tmp_path):
    frame = b"\0" + cobs.encode(b"\2\1" + zlib.crc32(b"\2\1").to_bytes(4, "little")) + b"\0"
    with board(tmp_path, lambda _: frame), station() as source:
        until(lambda: "protocol 2" in source.state.detail)


def test_a_trigger_fires_once_though_its_confirmation_is_lost(station, spool, tmp_path, monkeypatch):
    monkeypatch.setattr(trigger, "SECONDS", 60)
    parser, lost = protocol.Parser(), []

    def noise(data):
        if len(lost) < 2 and any(isinstance(message, protocol.Triggered) for message in parser.feed(data)):
            lost.append(data)
            return b""
        return data

    with board(tmp_path, noise) as camera, station():
        trigger.fire(spool.folder)
    assert (len(lost), camera.triggers.qsize()) == (2, 1)


def test_an_unconfirmed_trigger_never_fires_later(spool, monkeypatch):
    monkeypatch.setattr(trigger, "SECONDS", 0.05)
    with pytest.raises(BridgeError, match="No bridge board"):
        trigger.fire(spool.folder)
    assert trigger.requested(spool.folder) is None


def test_the_simulator_never_replaces_a_real_port(tmp_path, picture):
    (tmp_path / "port").symlink_to(picture)
    with pytest.raises(BridgeError, match="exists"):
        board(tmp_path)
    assert (tmp_path / "port").resolve() == picture


def test_a_board_unplugged_while_its_port_is_set_up_is_named(tmp_path, monkeypatch):
    def unplugged(*_):
        raise termios.error(5, "Input/output error")

    with board(tmp_path, bytes) as camera:
        monkeypatch.setattr(termios, "tcflush", unplugged)
        with pytest.raises(BridgeError, match="Cannot open"):
            open_port(SerialSettings(port=str(camera.link)))
