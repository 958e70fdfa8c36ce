import sys
from importlib.util import find_spec

import numpy as np
import pytest

from firmware_bridge import formats
from firmware_bridge.errors import NotForGradingError, UnreadableError
from firmware_bridge.formats.files import find
from firmware_bridge.spool import Origin
from tests.firmware_bridge.samples import e2e, grey, heyex, vol

RIGHT, LEFT = [grey(0), grey(1), grey(2)], [grey(3), grey(4)]
needs_eyepy = pytest.mark.skipif(not find_spec("eyepy"), reason="needs the heidelberg extra")


def assert_both_eyes(captures):
    assert [(one.eye, one.series, one.patient_id) for one in captures] == [("R", 0, "A17"), ("L", 1, "A17")]
    for capture, frames in zip(captures, (RIGHT, LEFT), strict=True):
        np.testing.assert_allclose(capture.frames, frames, atol=1)


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    folder.mkdir()
    for name, content in heyex(R=RIGHT, L=LEFT).items():
        (folder / name).write_bytes(content)
    return folder / "export.xml"


@needs_eyepy
def test_vol(read):
    [capture] = read(vol(RIGHT, patient="Ñ17".encode("latin-1")))
    np.testing.assert_allclose(capture.frames, RIGHT, atol=1)
    assert (capture.eye, capture.spacing, capture.patient_id) == ("L", (0.0039, 0.0114), "Ñ17")


@needs_eyepy
def test_vol_matches_eyepys_own_reader(data):
    import eyepy

    path = data / "formats/heidelberg_dummy.vol"
    np.testing.assert_array_equal(formats.read(path)[0].frames, eyepy.import_heyex_vol(path).data)


@needs_eyepy
def test_e2e_with_both_eyes_and_a_circle_scan(read):
    captures = read(e2e((b"R", 3, RIGHT), (b"R", 2, LEFT[:1]), (b"L", 3, LEFT)))
    assert_both_eyes(captures)
    assert captures[0].spacing == pytest.approx((0.0039, 20 * 0.2896 / 128))


@needs_eyepy
def test_e2e_with_no_scan_metadata_is_read(read):
    assert_both_eyes(read(e2e((b"R", 3, RIGHT), (b"L", 3, LEFT), meta=False)))


@needs_eyepy
def test_e2e_with_no_index_names_the_cause(data):
    with pytest.raises(UnreadableError, match="no index or scan metadata"):
        formats.read(data / "formats/heidelberg_minimized.E2E")


@needs_eyepy
def test_a_truncated_file_never_gives_part_of_its_scans(read):
    two = e2e((b"R", 3, RIGHT), (b"L", 3, LEFT))
    for content in (two[: len(e2e((b"R", 3, RIGHT)))], two[:-500], two[:30_000], vol(RIGHT)[:-500]):
        with pytest.raises(UnreadableError):
            read(content)


@needs_eyepy
@pytest.mark.parametrize("content", [vol(LEFT[:1], pattern=2), e2e((b"R", 2, LEFT[:1]))], ids=["vol", "e2e"])
def test_circle_scans_are_not_graded(read, content):
    with pytest.raises(NotForGradingError, match="macula"):
        read(content)


def test_without_the_extra_the_message_names_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "eyepy", None)
    with pytest.raises(UnreadableError, match=r"\.\[heidelberg\]"):
        read(vol(RIGHT))


def test_xml_is_one_export_with_a_capture_for_each_eye(export):
    assert list(find([export.parent])) == list(find(export.parent.glob("*"))) == [export]
    assert_both_eyes(formats.read(export))


def test_xml_takes_its_pictures_into_the_spool(export, spool):
    assert spool.add(export, Origin("import", export.name, 0))
    assert not spool.add(export, Origin("import", export.name, 0))
    assert_both_eyes(formats.read(spool.take().path))


def test_xml_with_a_picture_missing(export, spool):
    (export.parent / "A1B2C3D2.tif").unlink()
    spool.add(export, Origin("import", export.name, 0))
    for path in (export, spool.take().path):
        with pytest.raises(UnreadableError, match="missing"):
            formats.read(path)


def test_xml_opens_nothing_outside_its_folder(export):
    (export.parent / "A1B2C3D2.tif").rename(export.parent.parent / "A1B2C3D2.tif")
    export.write_text(export.read_text().replace("file:///C:\\Export\\A1B2C3D2", "../A1B2C3D2"))
    with pytest.raises(UnreadableError, match="missing"):
        formats.read(export)


def test_a_real_xml_export(data):
    [capture] = formats.read(data / "formats/heyex_xml_dummy/test_dummy.xml")
    assert (len(capture.frames), capture.eye, capture.spacing) == (10, "R", (0.003872, 0.011819))
