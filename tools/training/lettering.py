"""Train the network that finds burned-in text, on real retinas with random text drawn over them.

python -m tools.training.lettering FONTS OUT.onnx MANIFEST...
"""

import string
import sys
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

from models.arrays import Pixels
from tools.dataset import read_manifest

PATCH, STRIDE, BATCH, STEPS = 96, 8, 32, 9000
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
INKS = ((255, 255, 255),) * 4 + ((0, 0, 0), (0, 0, 0), (255, 255, 0), (0, 255, 0), (255, 0, 0), (0, 255, 255))


def network() -> nn.Sequential:
    layers: list[nn.Module] = []
    shape = [(3, 12, 2, 1), (12, 24, 2, 1), (24, 24, 1, 1), (24, 32, 2, 1), (32, 32, 1, 1), (32, 32, 1, 2)]
    for given, made, stride, dilation in shape:
        layers += [nn.Conv2d(given, made, 3, stride, dilation, dilation, bias=False), nn.BatchNorm2d(made), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, 1, 1))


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


def backgrounds(manifests: Sequence[Path], count: int, random: np.random.Generator) -> list[Pixels]:
    pictures = []
    for manifest in manifests:
        rows = [row for row in read_manifest(manifest) if row.split == "train"]
        # Exudates and hyperreflective foci look most like text, and must never be masked.
        weights = np.array([3.0 if "DR" in row.labels or row.modality == "uwf" else 1.0 for row in rows])
        for index in random.choice(len(rows), min(count, len(rows)), replace=False, p=weights / weights.sum()):
            picture = np.asarray(Image.open(rows[index].path).convert("RGB"))
            # Real B-scans carry letters at their left edge, which would teach the wrong lesson.
            pictures.append(picture[:, picture.shape[1] // 5 :] if rows[index].modality == "oct" else picture)
    return pictures


@torch.no_grad()
def false_alarms(model: nn.Module, pictures: Sequence[Pixels], random: np.random.Generator) -> list[Spot]:
    """Where the network now sees text in pictures that have none."""
    spots = []
    for index in random.choice(len(pictures), 250).tolist():
        reduction = float(random.choice([1, 1.5, 2.5]))
        small = cv2.resize(pictures[index], None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        scores = _scores(model, small[None])[0].numpy()
        if scores.max() > -1.5:
            row, column = np.array(np.unravel_index(scores.argmax(), scores.shape)) * STRIDE * reduction
            spots.append((index, row, column, reduction))
    return spots


def _scores(model: nn.Module, images: Pixels) -> torch.Tensor:
    scores: torch.Tensor = model(torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1)
    return scores[:, 0]


def patch(
    pictures: Sequence[Pixels], hard: Sequence[Spot], masks: Sequence[Pixels], random: np.random.Generator
) -> tuple[Pixels, Pixels]:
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
    covered = cv2.resize(label, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)
    return pixels, np.minimum(3 * covered, 1)  # small print fills no cell


def _write(image: Pixels, label: Pixels, mask: Pixels, random: np.random.Generator) -> None:
    mask = np.rot90(mask, random.choice([1, 3])) if random.random() < 0.12 else mask
    mask = mask[:PATCH, :PATCH]
    top, left = (random.integers(PATCH - n + 1) for n in mask.shape)
    where = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
    ink = np.array(INKS[random.integers(len(INKS))], np.float32)
    if random.random() < 0.35:
        ink = np.resize(random.uniform(0, 255, random.choice([1, 3])), 3).astype(np.float32)
    cover = mask[..., None] * np.float32(random.choice([1, 1, 1, 0.6]) / 255)
    change = (ink - image[where]) * cover
    if np.abs(change).max(axis=2).sum() > 25 * mask.sum() / 255:
        image[where] += change
        label[where] = 1


def train(fonts: Path, graph: Path, manifests: Sequence[Path], seed: int = 0) -> None:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    pictures, masks = backgrounds(manifests, 500, random), words(fonts, 6000, random)
    model = network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=STEPS, pct_start=0.1)
    hard: list[Spot] = []
    for step in range(STEPS):
        if step and step % 750 == 0:
            hard += false_alarms(model.eval(), pictures, random)
            model.train()
        images, labels = map(np.stack, zip(*(patch(pictures, hard, masks, random) for _ in range(BATCH)), strict=True))
        loss = nn.functional.binary_cross_entropy_with_logits(_scores(model, images), torch.from_numpy(labels))
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.4f}, {len(hard)} hard spots", flush=True)
    sizes = {2: "rows", 3: "columns"}
    torch.onnx.export(
        nn.Sequential(model, nn.Sigmoid()).eval(),
        (torch.zeros(1, 3, PATCH, PATCH),),
        graph,
        input_names=["image"],
        output_names=["text"],
        dynamic_axes={"image": sizes, "text": {2: "cell_rows", 3: "cell_columns"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    train(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
