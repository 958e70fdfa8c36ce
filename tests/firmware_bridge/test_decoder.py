import os
import signal
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from firmware_bridge import limits
from firmware_bridge.decoder import Decoder, _Child
from firmware_bridge.errors import BridgeError, NotForGradingError, UnreadableError
from tests.firmware_bridge.samples import compressed, dataset, dicom, encoded, grey, pages, until, vol

TINY = grey(rows=8, columns=8)


@pytest.fixture
def scan(tmp_path):
    (tmp_path / "scan").write_bytes(pages([grey(0), grey(1)]))
    return tmp_path / "scan"


@pytest.fixture(scope="module")
def capped():
    """Too little memory to decode anything near a limit."""
    with Decoder(memory=200 * 1024**2) as decoder:
        yield decoder


def png(rows, columns):
    content = encoded(TINY)
    header = b"IHDR" + struct.pack(">2I", columns, rows) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


TOO_LARGE = {
    "png": (png(20_000, 20_000), "100 megapixels"),
    "jpeg": (encoded(TINY, "JPEG").replace(b"\x08\0\x08\0\x08\1", b"\x08\xf0\0\xf0\0\1"), "100 megapixels"),
    "bmp": (encoded(TINY, "BMP").replace(b"\x08\0\0\0\x08\0\0\0", b"\0\0\1\0\0\0\1\0"), "100 megapixels"),
    "webp": (encoded(TINY, "WEBP").replace(b"\x9d\1\x2a\x08\0\x08\0", b"\x9d\1\x2a\xff\x3f\xff\x3f"), "100 megapixels"),
    "tiff": (pages([TINY] * 1025), "1,024 frames"),
    "dicom frame": (dicom(dataset([TINY], Rows=60_000, Columns=60_000)), "100 megapixels"),
    "dicom frames": (dicom(compressed([TINY], NumberOfFrames=10**6)), "1,024 frames"),
    "dicom in all": (dicom(compressed([TINY], NumberOfFrames=1000, Rows=9000, Columns=9000)), "1 GB of pixels"),
    "vol": (vol([TINY])[:16] + struct.pack("<I", 5000) + vol([TINY])[20:], "1,024 frames"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_limits_are_enforced_from_the_header(capped, tmp_path, name):
    content, words = TOO_LARGE[name]
    (tmp_path / "large").write_bytes(content)
    with pytest.raises(UnreadableError, match=words):
        capped.read(tmp_path / "large")


def test_a_file_over_the_size_limit(capped, scan):
    os.truncate(scan, limits.MAX_BYTES + 1)
    with pytest.raises(UnreadableError, match="2 GB"):
        capped.read(scan)


def test_a_file_that_exhausts_memory_fails_alone(capped, scan, tmp_path):
    (tmp_path / "large").write_bytes(encoded(np.zeros((9900, 9900), np.uint8), compress_level=1))
    with pytest.raises(UnreadableError, match="memory"):
        capped.read(tmp_path / "large")
    assert capped.read(scan)


def test_one_child_serves_file_after_file(capped, scan, tmp_path):
    (tmp_path / "report").write_bytes(b"%PDF-1.4")
    before = capped.pids
    with pytest.raises(NotForGradingError):
        capped.read(tmp_path / "report")
    np.testing.assert_array_equal(capped.read(scan)[0].frames, [grey(0), grey(1)])
    assert capped.pids == before


def test_threads_get_their_own_answers(tmp_path):
    for seed in range(12):
        (tmp_path / str(seed)).write_bytes(encoded(grey(seed)))
    with Decoder() as decoder, ThreadPoolExecutor(2) as pool:
        frames = pool.map(lambda seed: decoder.read(tmp_path / str(seed))[0].frames[0], range(12))
        np.testing.assert_array_equal(list(frames), [grey(seed) for seed in range(12)])


def test_a_hang_fails_alone(scan):
    with Decoder(seconds=0.2) as decoder:
        [child] = decoder.pids
        os.kill(child, signal.SIGSTOP)
        with pytest.raises(UnreadableError, match="too long"):
            decoder.read(scan)
        with pytest.raises(ProcessLookupError):
            os.kill(child, 0)
        decoder.seconds = 60
        assert decoder.read(scan)


def interrupted(decoder, scan, action):
    """Read with a child that is held still until `action` has run."""
    [child] = decoder.pids
    os.kill(child, signal.SIGSTOP)
    threading.Thread(target=lambda: until(decoder._idle.empty) and action(child)).start()
    return decoder.read(scan)


def test_a_crash_fails_alone(scan, monkeypatch):
    def crash(child, *arguments, ask=_Child.ask):
        child.process.send_signal(signal.SIGSEGV)
        return ask(child, *arguments)

    with Decoder() as decoder:
        monkeypatch.setattr(_Child, "ask", crash)
        with pytest.raises(UnreadableError, match="crashed"):
            decoder.read(scan)
        monkeypatch.undo()
        assert decoder.read(scan)


def test_a_child_that_is_killed_once_costs_no_capture(scan):
    with Decoder() as decoder:
        assert interrupted(decoder, scan, lambda child: os.kill(child, signal.SIGKILL))


def test_closing_does_not_blame_the_file(scan):
    with Decoder() as decoder, pytest.raises(BridgeError, match="stopped"):
        interrupted(decoder, scan, lambda _: decoder.close())


def test_a_child_that_died_while_idle_is_replaced(scan):
    with Decoder() as decoder:
        [child] = decoder.pids
        os.kill(child, signal.SIGKILL)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        assert decoder.read(scan)
