"""Patches of real retinas with random text drawn over them."""

import string
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from device.outbound.lettering import CELL
from models.arrays import Floats, Pixels
from tools.dataset import Example

PATCH = 96
Spot = tuple[int, float, float, float]
"""A picture's index, a row and a column in it, and the reduction at which it was seen."""
LATIN = ("DejaVuS*", "LiberationMono*", "LiberationSans*", "NotoSans-*", "NotoSerif-*")
SCRIPTS = {
    LATIN: (string.ascii_uppercase, string.ascii_letters, string.ascii_lowercase, string.digits + "/.-:^"),
    ("DejaVuSans*",): ((0x410, 0x44F), (0x5D0, 0x5EA)),
    ("NotoNaskhArabic-*", "NotoSansArabic-*"): ((0x627, 0x63A), (0x641, 0x64A)),
    ("NotoSansDevanagari-*",): ((0x915, 0x939),),
    ("NotoSansThai-*",): ((0xE01, 0xE2E),),
    ("NotoSansCJK-*",): ((0x4E00, 0x6FFF), (0xAC00, 0xC000)),
}
FAINTEST = 11
"""Grey levels between ink and ground. Fainter text, or text lost in the grain, cannot be read and is not drawn."""
INKS = ((255, 255, 255),) * 4 + ((0, 0, 0), (0, 0, 0), (255, 255, 0), (0, 255, 0), (255, 0, 0), (0, 255, 255))


def words(fonts: Path, count: int, random: np.random.Generator) -> list[Pixels]:
    """Coverage masks of random strings, half of them in Latin letters."""
    faces = {names: sorted(path for name in names for path in fonts.rglob(f"{name}.tt?")) for names in SCRIPTS}
    choices = [LATIN] * 5 + [names for names in SCRIPTS if faces[names]]
    masks = []
    for _ in range(count):
        names = choices[random.integers(len(choices))]
        alphabet = SCRIPTS[names][random.integers(len(SCRIPTS[names]))]
        letters = list(alphabet) if isinstance(alphabet, str) else [chr(c) for c in range(*map(int, alphabet))]
        text = "".join(random.choice(letters, random.integers(3, 11)))
        size = round(9 * 5 ** random.random() ** 1.3)
        canvas = Image.new("L", (14 * size, 3 * size))
        pen = ImageDraw.Draw(canvas)
        pen.fontmode = "1" if random.random() < 0.25 else "L"
        pen.text((size, size // 2), text, 255, ImageFont.truetype(random.choice(np.array(faces[names])), size))
        masks.append(np.asarray(canvas.crop(canvas.getbbox())))
    return masks


def backgrounds(examples: Sequence[Example], count: int, random: np.random.Generator) -> list[Pixels]:
    # Exudates and hyperreflective foci look most like text, and must never be masked.
    weights = np.array([3.0 if "DR" in row.labels or row.modality == "uwf" else 1.0 for row in examples])
    pictures = []
    for index in random.choice(len(examples), min(count, len(examples)), replace=False, p=weights / weights.sum()):
        picture = np.asarray(Image.open(examples[index].path).convert("RGB"))
        # Real B-scans carry letters at their left edge, which would teach the wrong lesson.
        pictures.append(picture[:, picture.shape[1] // 5 :] if examples[index].modality == "oct" else picture)
    return pictures


def patch(
    pictures: Sequence[Pixels], hard: Sequence[Spot], masks: Sequence[Pixels], random: np.random.Generator
) -> tuple[Pixels, Floats]:
    if hard and random.random() < 0.35:
        index, row, column, reduction = hard[int(random.integers(len(hard)))]
    else:
        index, reduction = int(random.integers(len(pictures))), 2 ** random.uniform(-1, 2)
        # Half of the patches lie towards the middle, where the retina is.
        row, column = (random.beta(*[random.choice([1, 4])] * 2) * n for n in pictures[index].shape[:2])
    picture = pictures[index]
    side = min(round(PATCH * reduction * random.uniform(0.8, 1.2)), *picture.shape[:2])
    top, left = (
        round(min(max(centre - side * random.uniform(0.2, 0.8), 0), n - side))
        for centre, n in zip((row, column), picture.shape, strict=False)
    )
    cut = picture[top : top + side, left : left + side]
    image = cv2.resize(cut, (PATCH, PATCH), interpolation=cv2.INTER_AREA if side > PATCH else cv2.INTER_CUBIC)
    image = image * np.float32(random.uniform(0.75, 1.4))
    image += random.standard_normal((PATCH, PATCH, 1), np.float32) * np.float32(random.choice([0, 0, 3, 8, 18]))
    image = np.clip(255 - image if random.random() < 0.06 else image, 0, 255)
    label = np.zeros((PATCH, PATCH), np.float32)
    for _ in range(random.choice([0, 0, 1, 1, 2])):
        _write(image, label, masks[int(random.integers(len(masks)))], random)
    if random.random() < 0.2:
        image = cv2.GaussianBlur(image, (3, 3), random.uniform(0.4, 0.9))
    pixels = image.astype(np.uint8)
    if random.random() < 0.4:
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 96))])[1]
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    covered = cv2.resize(label, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    return pixels, np.minimum(3 * covered, 1)  # small print fills no cell


def _write(image: Pixels, label: Pixels, mask: Pixels, random: np.random.Generator) -> None:
    mask = np.rot90(mask, random.choice([1, 3])) if random.random() < 0.12 else mask
    mask = mask[:PATCH, :PATCH]
    top, left = (random.integers(PATCH - n + 1) for n in mask.shape)
    where = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
    ink = np.array(INKS[random.integers(len(INKS))], np.float32)
    if random.random() < 0.6:  # mostly grey, which a B-scan hides best
        ink = np.resize(random.uniform(0, 255, random.choice([1, 1, 1, 3])), 3).astype(np.float32)
    cover = mask[..., None] * np.float32(random.choice([1, 1, 1, 0.6]) / 255)
    change = (ink - image[where]) * cover
    grain = (image[where] - cv2.blur(image[where], (5, 5))).std()
    if np.abs(change).max(axis=2).sum() > max(FAINTEST, 1.2 * grain) * mask.sum() / 255:
        image[where] += change
        label[where] = 1
