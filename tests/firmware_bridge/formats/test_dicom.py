import shutil
import subprocess

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, generate_frames

from firmware_bridge import formats, sop_classes
from firmware_bridge.errors import NotForGradingError, UnreadableError
from tests.firmware_bridge.samples import both_eyes, colour, compressed, dataset, dicom, grey, item

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

SLICES = [grey(seed) for seed in range(3)]
DEEP = np.stack(SLICES).astype(np.uint16)
NEGATIVE = {"PhotometricInterpretation": "MONOCHROME1"}
TWELVE = {"BitsStored": 12, "HighBit": 11}


@pytest.mark.parametrize(
    ("pixels", "elements"),
    [
        (SLICES, {}),
        (255 - np.stack(SLICES), NEGATIVE),
        (DEEP << 4, TWELVE),
        (DEEP << 4 | 0x8000, TWELVE),  # an overlay in an unused bit
        (DEEP << 4, {}),
        (DEEP * 257, {}),
        (4095 - (DEEP << 4), NEGATIVE | TWELVE),
        (4095 - (DEEP << 4), NEGATIVE),
        (65535 - (DEEP << 4), NEGATIVE),
        (65535 - DEEP * 257, NEGATIVE),
        (DEEP << 4, {"PixelRepresentation": 1}),
        (DEEP * 257 ^ 0x8000, {"PixelRepresentation": 1}),
        (np.stack([SLICES] * 3, axis=-1), {}),
        (SLICES, {"NumberOfFrames": None}),
    ],
)
def test_every_depth_gives_the_original_pixels(read, pixels, elements):
    [capture] = read(dicom(dataset(list(pixels), **elements)))
    np.testing.assert_array_equal(capture.frames, SLICES)
    assert capture.modality == "oct"


def test_palette_colour(read):
    made = dataset([255 - SLICES[0]], PhotometricInterpretation="PALETTE COLOR")
    for channel in ("Red", "Green", "Blue"):
        made.add_new(f"{channel}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        made.add_new(
            f"{channel}PaletteColorLookupTableData", "OW", (np.arange(256)[::-1] * 257).astype("<u2").tobytes()
        )
    np.testing.assert_array_equal(read(dicom(made))[0].frames, SLICES[:1])


@pytest.mark.parametrize("implicit", [True, False])
def test_a_bare_data_set(read, implicit):
    made = dataset(SLICES)
    made.file_meta = FileMetaDataset()
    content = dicom(made, implicit_vr=implicit, little_endian=True)
    assert content.startswith(b"\x08\0")
    np.testing.assert_array_equal(read(content)[0].frames, SLICES)


def test_file_meta_with_no_preamble(read):
    np.testing.assert_array_equal(read(dicom(dataset(SLICES))[132:])[0].frames, SLICES)


def test_a_real_file_with_no_transfer_syntax(data):
    [capture] = formats.read(data / "formats/bscan_no_transfer_syntax.dcm")
    assert (capture.frames[0].shape, capture.patient_id) == ((586, 879), "000001")


@pytest.mark.skipif(not shutil.which("dcmconv"), reason="needs DCMTK")
@pytest.mark.parametrize("pixels", [SLICES, list(DEEP << 4), [colour()]], ids=["8", "16", "rgb"])
@pytest.mark.parametrize(
    "command", ["dcmconv +ti", "dcmconv +tb", "dcmconv +td", "dcmconv -F +tb", "dcmcrle", "dcmcjpeg +e1", "dcmcjpls"]
)
def test_lossless_syntaxes_as_dcmtk_writes_them(read, tmp_path, command, pixels):
    [plain] = read(dicom(dataset(pixels)), "plain")
    subprocess.run([*command.split(), tmp_path / "plain", tmp_path / "converted"], check=True)
    np.testing.assert_array_equal(formats.read(tmp_path / "converted")[0].frames, plain.frames)


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="needs DCMTK")
@pytest.mark.parametrize("options", ["+eb", "+eb +cr", "+ee +be"])
@pytest.mark.parametrize("pixels", [list(DEEP << 4), [colour()]], ids=["12", "rgb"])
def test_lossy_jpeg_as_dcmtk_writes_it(read, tmp_path, options, pixels):
    [plain] = read(dicom(dataset(pixels, **(TWELVE if len(pixels) > 1 else {}))), "plain")
    subprocess.run(["dcmcjpeg", *options.split(), "+q", "100", tmp_path / "plain", tmp_path / "lossy"], check=True)
    np.testing.assert_allclose(formats.read(tmp_path / "lossy")[0].frames, plain.frames, atol=4)


def test_jpeg_2000(read):
    np.testing.assert_array_equal(read(dicom(compressed(list(DEEP << 4), uid.JPEG2000Lossless)))[0].frames, SLICES)


@pytest.mark.parametrize(
    ("syntax", "fragments"), [(uid.JPEGBaseline8Bit, 1), (uid.JPEG2000Lossless, 2), (uid.RLELossless, 1)]
)
@pytest.mark.parametrize("count", [1, 3])
def test_compressed_frames_are_all_read_with_no_count_or_offset_table(read, syntax, fragments, count):
    if syntax == uid.RLELossless:
        (made := dataset(SLICES[:count])).compress(syntax, encoding_plugin="pydicom")
    else:
        made = compressed(SLICES[:count], syntax)
    [counted] = read(dicom(made))
    made.PixelData = encapsulate(list(generate_frames(made.PixelData)), fragments, has_bot=False)
    made.pop("NumberOfFrames", None)
    assert len(counted.frames) == count
    np.testing.assert_array_equal(read(dicom(made))[0].frames, counted.frames)


def test_one_photo_as_rgb_planes_and_as_jpeg_ybr(read):
    planes = dataset([colour()], PlanarConfiguration=1, PixelData=colour().transpose(2, 0, 1).tobytes())
    np.testing.assert_array_equal(read(dicom(planes))[0].frames[0], colour())
    np.testing.assert_allclose(read(dicom(compressed([colour()])))[0].frames[0], colour(), atol=4)


def shared(**groups):
    return {"SharedFunctionalGroupsSequence": [item(**{name: [value] for name, value in groups.items()})]}


@pytest.mark.parametrize(
    ("elements", "eye"),
    [
        ({"ImageLaterality": "R"}, "R"),
        ({"Laterality": "L"}, "L"),
        (shared(FrameAnatomySequence=item(FrameLaterality="L")), "L"),
        ({"ImageLaterality": "R", "Laterality": "R"}, "R"),
        ({"ImageLaterality": "R", "Laterality": "L"}, None),
        ({"Laterality": "R"} | shared(FrameAnatomySequence=item(FrameLaterality="L")), None),
        ({"ImageLaterality": "B", "Laterality": "R"}, None),
        ({}, None),
    ],
)
def test_the_eye_is_given_only_when_all_fields_agree(read, elements, eye):
    assert read(dicom(dataset(SLICES, **elements)))[0].eye == eye


def test_both_eyes_in_one_file_are_two_captures(read):
    right, left = read(dicom(both_eyes(SLICES[:2], SLICES[2:])))
    assert [(right.eye, right.series), (left.eye, left.series)] == [("R", 0), ("L", 1)]
    np.testing.assert_array_equal(right.frames, SLICES[:2])
    np.testing.assert_array_equal(left.frames, SLICES[2:])


@pytest.mark.parametrize(
    ("elements", "spacing"),
    [
        ({"PixelSpacing": [0.0039, 0.0114]}, (0.0039, 0.0114)),
        (shared(PixelMeasuresSequence=item(PixelSpacing=[0.0039, 0.0114])), (0.0039, 0.0114)),
        ({"PixelSpacing": [1, 1]}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": None}, None),
    ],
)
def test_spacing(read, elements, spacing):
    assert read(dicom(dataset(SLICES, **elements)))[0].spacing == spacing


def test_a_decimal_comma_costs_only_the_spacing(read):
    content = dicom(dataset(SLICES, PixelSpacing=["0.0039", "0.0114"])).replace(b"0.0039", b"0,0039")
    assert read(content)[0].spacing is None


def test_patient_id_and_wide_field(read):
    [capture] = read(dicom(dataset([colour()], PatientID=" Ñ-17 ", SOPClassUID=sop_classes.WIDE_FIELD[0])))
    assert (capture.patient_id, capture.modality) == ("Ñ-17", "uwf")


@pytest.mark.parametrize(
    "elements",
    [
        *({"SOPClassUID": sop_class} for sop_class in sop_classes.NEVER_GRADED),
        {"SOPClassUID": sop_classes.PHOTOGRAPHY[0]},
        {"ScanPatternTypeCodeSequence": [item(CodeValue="128284")]},
        {"AnatomicRegionSequence": [item(CodeValue="81016008", CodeMeaning="Optic nerve head")]},
        *({"SeriesDescription": name} for name in ("Optic Disc Cube 200x200", "OpticDisc200x200", "3DDisc", "ONH4.5")),
        shared(OphthalmicFrameLocationSequence=item(OphthalmicImageOrientation="NONLINEAR")),
    ],
)
def test_what_is_never_graded_is_no_failure(read, elements):
    with pytest.raises(NotForGradingError):
        read(dicom(dataset(SLICES, **elements)))


@pytest.mark.parametrize(
    "description", ["Macular Cube 512x128", "3D Wide disc and macula", "Discharge scan", "DISCHARGE", "DiscMacula"]
)
def test_scans_of_the_macula_are_graded(read, description):
    assert read(dicom(dataset(SLICES, SeriesDescription=description)))


@pytest.mark.parametrize("made", [dataset(SLICES), compressed(SLICES)], ids=["native", "jpeg"])
@pytest.mark.parametrize("share", [0.02, 0.4, 0.99])
def test_a_truncated_file_is_unreadable(read, made, share):
    content = dicom(made)
    with pytest.raises(UnreadableError):
        read(content[: int(share * len(content))])


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEG2000Lossless])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("frame", [grey(), colour()], ids=["grey", "colour"])
def test_a_truncated_stream_in_a_whole_file_is_unreadable(read, syntax, ending, frame):
    with pytest.raises(UnreadableError):
        read(dicom(compressed([frame], syntax, lambda stream: stream[: len(stream) * 3 // 4] + ending)))


@pytest.mark.parametrize("make", [dataset, compressed])
def test_missing_frames_are_noticed(read, make):
    with pytest.raises(UnreadableError):
        read(dicom(make(SLICES, NumberOfFrames=4)))


def test_a_scrambled_cirrus_scan_says_how_else_to_export(read):
    def scramble(stream):
        return bytes(byte ^ 0x5A if index % 7 == 0 else byte for index, byte in enumerate(stream))

    with pytest.raises(UnreadableError, match=r"Cirrus.*Export"):
        read(dicom(compressed(SLICES, uid.JPEG2000, scramble, Manufacturer="Carl Zeiss Meditec")))


@pytest.mark.parametrize(("syntax", "name"), [(uid.HTJ2K, "High-Throughput"), (uid.JPEGExtended12Bit, "JPEG Extended")])
def test_a_syntax_with_no_codec_is_named(read, syntax, name):
    with pytest.raises(UnreadableError, match=name):
        read(dicom(compressed(list(DEEP), syntax)))
