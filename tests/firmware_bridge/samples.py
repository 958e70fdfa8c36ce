"""Files as cameras write them, made from any pixels."""

import struct
import time
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate

from firmware_bridge.simulator.shot import Shot


def grey(seed=0, rows=96, columns=128):
    """Spans black to white, and is unlike its own mirror images."""
    ramp = np.add.outer(np.linspace(0, 170, rows), np.linspace(0, 60, columns))
    frame = (ramp + np.random.default_rng(seed).integers(0, 25, ramp.shape)).astype(np.uint8)
    frame[0, 0], frame[-1, -1] = 0, 255
    return frame


def colour(rows=96, columns=128):
    down, across = np.mgrid[:rows, :columns]
    return np.dstack([130 + 120 * down // rows, 40 + 80 * across // columns, 0 * down + 20]).astype(np.uint8)


def encoded(frame, form="PNG", **options):
    buffer = BytesIO()
    (frame if isinstance(frame, Image.Image) else Image.fromarray(frame)).save(buffer, form, **options)
    return buffer.getvalue()


def pages(frames, **options):
    return encoded(frames[0], "TIFF", save_all=True, append_images=[*map(Image.fromarray, frames[1:])], **options)


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def dataset(frames, **elements):
    made = Shot(frames).dataset()
    made.update(elements)
    made.file_meta.MediaStorageSOPClassUID = made.SOPClassUID
    return made


def compressed(frames, syntax=uid.JPEGBaseline8Bit, damage=bytes, **elements):
    made = dataset(frames, **elements)
    if syntax == uid.JPEGBaseline8Bit:
        streams = [encoded(frame, "JPEG", quality=95, subsampling="4:2:2") for frame in frames]
        if frames[0].ndim == 3:
            made.PhotometricInterpretation = "YBR_FULL_422"
    else:
        streams = [encoded(frame, "JPEG2000", no_jp2=True) for frame in frames]
    made.PixelData = encapsulate([damage(stream) for stream in streams])
    made["PixelData"].is_undefined_length, made["PixelData"].VR = True, "OB"
    made.file_meta.TransferSyntaxUID = syntax
    return made


def dicom(made, **options):
    buffer = BytesIO()
    made.save_as(buffer, **(options or {"enforce_file_format": True}))
    return buffer.getvalue()


def both_eyes(right, left):
    sides = [item(FrameAnatomySequence=[item(FrameLaterality=side)]) for side in "R" * len(right) + "L" * len(left)]
    return dataset([*right, *left], ImageLaterality="B", PerFrameFunctionalGroupsSequence=sides)


def _linear(frame):
    return np.exp(frame / 255 * 8.285 - 8.3) - 2.44e-4


def vol(frames, eye=b"OS", pattern=3, patient=b"A17"):
    rows, columns = frames[0].shape
    sizes = struct.pack("<12s3I3d2I", b"HSF-OCT-103", columns, len(frames), rows, 0.0114, 0.12, 0.0039, 8, 8)
    header = sizes + struct.pack("<28x4s8xiI36x24s", eye, pattern, 256, patient)
    scan = struct.pack("<12sI240x", b"HSF-BS-103", 256)
    return header.ljust(2048 + 64, b"\0") + b"".join(scan + _linear(f).astype("<f4").tobytes() for f in frames)


def e2e(*series, meta=True):
    """Each series is (eye, scan pattern, frames), and has a directory of its own."""
    body, last = b"", 0
    for number, (eye, pattern, frames) in enumerate(series, 1):
        entries = [(-1, -1, -1, 9, struct.pack("<101xc25s", b"F", b"A17"))] if number == 1 else []
        entries.append((1, number, -1, 11, bytes(14) + eye + bytes(12)))
        for index, frame in enumerate(frames):
            rows, columns = frame.shape
            mantissa, exponent = np.frexp(_linear(frame).clip(1e-9))
            samples = ((exponent + 62) << 10 | (mantissa * 2048 - 1024).astype(int)).astype("<u2").tobytes()
            size = struct.pack("<5I", len(samples), 0x02200201, frame.size, rows, columns)
            entries.append((1, number, 2 * index, 0x40000000, size + samples))
            if meta:
                facts = rows, columns, -10, 0, 10, 0, 0.0039, columns, len(frames), index, pattern
                entries.append((1, number, 2 * index, 10004, struct.pack("<4x2I4f8xf20x4I200x", *facts)))
        previous, last = last, 88 + len(body)
        directory = struct.pack("<12sI20x3I4x", b"MDbDir", 100, len(entries), last, previous)
        contents = b""
        for study, series_id, slice_id, kind, data in entries:
            position, start = last + len(directory), last + 52 + 44 * len(entries) + len(contents)
            rest = struct.pack("<I4x4i4xI4x", len(data), 1, study, series_id, slice_id, kind)
            directory += struct.pack("<2I", position, start) + rest
            contents += struct.pack("<12s4x2I", b"MDbData", position, start) + rest + data
        body += directory + contents
    return struct.pack("<12sI20x12sI20x2I8x", b"CMDb", 100, b"MDbMDir", 100, 512, last) + body


def heyex(**series):
    """The files of an XML export with these frames for each eye, the XML last."""
    files, parts = {}, []
    for eye, frames in series.items():
        images = ""
        for kind, frame in [("LOCALIZER", grey(99)), *(("OCT", frame) for frame in frames)]:
            files[name := f"{0xA1B2C3D0 + len(files):X}.tif"] = encoded(frame, "TIFF")
            images += (
                f"<Image><Laterality>{eye}</Laterality><ImageType><Type>{kind}</Type></ImageType>"
                "<OphthalmicAcquisitionContext><ScaleX>0.0114</ScaleX><ScaleY>0.0039</ScaleY>"
                f"</OphthalmicAcquisitionContext><ImageData><ExamURL>file:///C:\\Export\\{name}</ExamURL>"
                "</ImageData></Image>"
            )
        parts.append(f"<Series><Type>Volume</Type><Laterality>{eye}</Laterality>{images}</Series>")
    patient = f"<Patient><PatientID>A17</PatientID><Study>{''.join(parts)}</Study></Patient>"
    return files | {"export.xml": f"<?xml version='1.0'?>\n<HEDX><BODY>{patient}</BODY></HEDX>".encode()}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
