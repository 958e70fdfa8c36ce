"""The lesion atlas: how many lesions of each type lie in each region, and that table in words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from models.arrays import Floats
from models.codes import LESION_NAMES
from models.iedss import regions
from models.iedss.cafpn import TYPES, Detection
from models.iedss.view import Photo
from models.reading import Anatomy, Lesion

DISC_SIGNS = {"ODE": "optic disc oedema", "ODP": "optic disc pallor", "ICDR": "increased cup-to-disc ratio"}
SIGN_OF = {"ODE": "ODE", "OA": "ODP", "SG": "ICDR"}
HAEMORRHAGES = ("IRH", "SRH", "PRH")
COUNTED = 0.85
"""The score from which a detection is a lesion."""
DOT = 0.03
"""A haemorrhage smaller than this share of the disc's area adds nothing to a macular haemorrhage."""
SEEN_SHARE = 0.5
SCORE_STEPS = (0.5, 0.75, 0.9)

Atlas = dict[str, dict[str, int] | None]


def lesions(found: Sequence[Detection], anatomy: Anatomy) -> tuple[Lesion, ...]:
    counted = [detection for detection in found if detection.score >= COUNTED]
    places = regions.indices(np.array([d.centre for d in counted]).reshape(-1, 2), anatomy)
    return tuple(Lesion(d.type, d.box, d.score, regions.REGIONS[i]) for d, i in zip(counted, places, strict=True))


def geostatistics(listed: Sequence[Lesion]) -> Floats:
    """Counts, with a row for each region outside the disc and a column for each type."""
    table = np.zeros((len(regions.REGIONS), len(TYPES)), np.float32)
    for lesion in listed:
        table[regions.REGIONS.index(lesion.region), TYPES.index(lesion.type)] += 1
    return table[:-1]


def burden(found: Sequence[Detection], anatomy: Anatomy | None) -> Floats:
    """For each type over the whole retina: log counts at each of `SCORE_STEPS`, the log area, and the best score."""
    rows = np.zeros((len(TYPES), len(SCORE_STEPS) + 2), np.float32)
    for row, name in zip(rows, TYPES, strict=True):
        if anatomy and (alike := [d for d in found if d.type == name]):
            scores = np.array([d.score for d in alike])
            area = sum(d.area * d.score for d in alike) / _disc_area(anatomy)
            row[:] = *np.log1p([(scores >= step).sum() for step in SCORE_STEPS]), np.log1p(50 * area), scores.max()
    return rows


def macular_haemorrhage(found: Sequence[Detection], anatomy: Anatomy) -> float:
    """The area of blood in B1 and D1, in disc areas."""
    areas = [
        d.area / _disc_area(anatomy)
        for d in found
        if d.type in HAEMORRHAGES
        and d.score >= SCORE_STEPS[-1]
        and regions.region_of(d.centre, anatomy) in regions.MACULA
    ]
    return sum(area for area in areas if area >= DOT)


def seen_shares(photo: Photo, anatomy: Anatomy) -> Floats:
    """How much of each region the photo shows. The outermost ones are taken to end at 9.5 disc diameters."""
    reach = regions.RADII[-1] + 2
    steps = np.arange(-reach, reach, 0.2) + 0.1
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    points = anatomy.fovea + anatomy.disc_diameter * offsets[np.hypot(*offsets.T) < reach]
    places, count = regions.indices(points, anatomy), len(regions.REGIONS)
    return np.bincount(places, photo.shows(points), count) / np.maximum(np.bincount(places, minlength=count), 1)


def atlas(listed: Sequence[Lesion], diseases: Sequence[str], photo: Photo, anatomy: Anatomy) -> Atlas:
    """A region that is mostly outside the photo is not seen, unless a lesion shows in the rest of it."""
    table: dict[str, Counter[str]] = {name: Counter() for name in regions.REGIONS}
    for lesion in listed:
        table[lesion.region][lesion.type] += 1
    table[regions.DISC].update(SIGN_OF[code] for code in diseases if code in SIGN_OF)
    shares = zip(table.items(), seen_shares(photo, anatomy), strict=True)
    return {name: dict(counts) if counts or share >= SEEN_SHARE else None for (name, counts), share in shares}


def sentence(table: Mapping[str, Mapping[str, int] | None], cup_to_disc: float | None) -> str:
    """Such as "14 intraretinal haemorrhages, all superotemporal; cup-to-disc ratio 0.4"."""
    phrases = []
    for kind, name in LESION_NAMES.items():
        places: Counter[str] = Counter()
        for region, counts in table.items():
            places[regions.place(region)] += (counts or {}).get(kind, 0)
        if total := places.total():
            (commonest, most), *_ = places.most_common()
            where = f"mostly {commonest}" if most >= 0.7 * total else _spread(+places)
            where = commonest if total == 1 else f"all {commonest}" if most == total else where
            phrases.append(f"{total} {name}{'s' * (total > 1)}, {where}")
    phrases = phrases or ["no lesion marked in the regions seen"]
    phrases += [name for sign, name in DISC_SIGNS.items() if sign in (table.get(regions.DISC) or {})]
    return "; ".join([*phrases, *([f"cup-to-disc ratio {cup_to_disc:.1f}"] if cup_to_disc else [])])


def _spread(places: Counter[str]) -> str:
    *first, last = (name for name, _ in places.most_common())
    return (
        "in all four quadrants" if set(regions.QUADRANTS.values()) <= set(places) else f"{', '.join(first)} and {last}"
    )


def _disc_area(anatomy: Anatomy) -> float:
    return math.pi * anatomy.disc_diameter**2 / 4
