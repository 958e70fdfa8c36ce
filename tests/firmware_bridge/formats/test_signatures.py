import os
import random
import subprocess
import sys

import pytest

from firmware_bridge import formats
from firmware_bridge.errors import BridgeError, NotForGradingError, UnreadableError
from firmware_bridge.formats.completeness import is_complete
from firmware_bridge.formats.files import find
from tests.firmware_bridge.samples import colour, compressed, dataset, dicom, e2e, encoded, grey, pages, vol

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FRAMES = [grey(0), grey(1)]
THUMBNAIL = encoded(grey(rows=8, columns=8), "JPEG")
FILES = {
    **{form: encoded(grey(), form) for form in ("JPEG", "PNG", "BMP", "WEBP")},
    "JPEG with a thumbnail": encoded(colour(), "JPEG", comment=THUMBNAIL),
    "TIFF": pages(FRAMES),
    "TIFF, directory last": pages(FRAMES, compression="tiff_lzw"),
    "DICOM": dicom(dataset(FRAMES, PatientName="Doe^Jane")),
    "DICOM, JPEG": dicom(compressed(FRAMES, PatientName="Doe^Jane")),
    "VOL": vol(FRAMES),
    "E2E": e2e((b"R", 3, FRAMES), (b"L", 3, FRAMES)),
}


@pytest.mark.parametrize("name", ["scan", "scan.png", "scan.dcm", "SCAN.TXT", "scan.xml"])
def test_content_decides_not_the_extension(read, name):
    assert read(FILES["JPEG"], name)[0].frames[0].shape == grey().shape


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        (b"FOCTFDA\1\0\0\0", "a", "Topcon FDA"),
        (b"FOCTFDS\1\0\0\0", "a", "Topcon FDS"),
        (bytes(range(256)), "cube_z.img", "Cirrus"),
        (encoded(grey(), "GIF"), "a.png", "GIF"),
        (b"\0\0\0\x18ftypheic", "a", "HEIC"),
        (b"PK\x03\x04" + bytes(40), "a", "ZIP"),
        (b"", "a.jpg", "empty"),
        (b"Export failed", "a.jpg", "text"),
        (bytes(range(256)), "a", "unknown format"),
    ],
)
def test_other_formats_are_named_with_advice(read, content, name, words):
    with pytest.raises(UnreadableError, match=rf"{words}.*\. .*(?i:export|unpack)"):
        read(content, name)


@pytest.mark.parametrize("content", [b"%PDF-1.7\n\xe2\xe3", b"id;eye\r\n1;R", "é".encode("utf-16"), b"<Exam/>"])
def test_paperwork_is_no_failed_capture(read, content):
    with pytest.raises(NotForGradingError):
        read(content)


def test_what_is_not_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, words in (("pipe", "not a file"), ("absent", "No such file")):
        with pytest.raises(UnreadableError, match=words):
            formats.read(tmp_path / name)


def test_no_header_value_reaches_the_log(tmp_path):
    (tmp_path / "scan").write_bytes(FILES["DICOM"].replace(b"77.1.5.4", b"Doe^Jane"))
    code = (
        "import logging, pathlib, sys; logging.basicConfig(); "
        "from firmware_bridge.formats.completeness import is_complete; print(is_complete(pathlib.Path(sys.argv[1])))"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "scan"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_find_skips_clutter_unless_it_is_named(tmp_path):
    for name in ("b/2.png", "a.png", "b/Thumbs.db", "._a.png", "c.png.part", ".snapshot/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find([tmp_path, tmp_path / "c.png.part"])
    assert [str(path.relative_to(tmp_path)) for path in found] == ["a.png", "b/2.png", "c.png.part"]


@pytest.mark.parametrize("name", FILES)
def test_no_part_of_a_file_looks_complete(tmp_path, name):
    path, content = tmp_path / "export", FILES[name]
    for size in (0, 1, 3, 20, 131, 140, 300, *range(400, len(content) - 32, len(content) // 40)):
        path.write_bytes(content[:size])
        assert not is_complete(path), size
    path.write_bytes(content)
    assert is_complete(path)


@pytest.mark.parametrize("name", [name for name in FILES if name != "E2E"])
def test_a_damaged_header_is_read_or_refused_in_one_line(read, name):
    generator, refusals = random.Random(0), []
    for _ in range(25):
        content = bytearray(FILES[name])
        for _ in range(8):
            content[generator.randrange(generator.choice([40, 700]))] = generator.randrange(256)
        try:
            assert all(frame.dtype == "uint8" for capture in read(bytes(content)) for frame in capture.frames)
        except BridgeError as error:
            refusals.append(str(error))
    assert refusals
    assert not [message for message in refusals if "\n" in message or "Jane" in message]


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("exports", "camera"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "scan.png").touch()
    for link, target in (("exports/linked", "camera"), ("camera/back", "exports"), ("exports/above", ".")):
        (tmp_path / link).symlink_to(tmp_path / target)
    assert list(find([tmp_path / "exports"])) == [tmp_path / "exports/scan.png", tmp_path / "exports/linked/scan.png"]
