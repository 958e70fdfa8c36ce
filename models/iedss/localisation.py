"""The localisation module: the disc, the fovea, and from the distance between them the photo's true field."""

import math
from dataclasses import dataclass
from typing import Literal

from models.iedss import fovea, unet
from models.iedss.gate import Field
from models.iedss.view import Photo
from models.reading import Anatomy, Point
from models.runtimes.backend import Graph

POLE_SPAN = 2.7
"""The width of a 45-degree photo, in distances from disc to fovea."""
WIDE_SPAN = 4.6
"""A photo wider than this, in the same units, is ultra-wide."""
SURE_OF_FOVEA = 0.1

FoveaMethod = Literal["heatmap", "contours"]


@dataclass(frozen=True)
class Located:
    field: Field
    retina: Photo
    """The photo without its lids and lashes."""
    pole: Photo
    """The part that a 45-degree camera sees."""
    disc: unet.Disc | None = None
    fovea: Point | None = None
    guessed: bool = False
    """Nothing in the photo looks like a fovea, so it was placed by the disc alone."""

    @property
    def pole_span(self) -> float:
        """Pixels of the photo across 45 degrees."""
        return self.pole.span if self.field == "fundus" else self.pole.frame.size[0] / self.pole.frame.scale

    @property
    def anatomy(self) -> Anatomy | None:
        if not (self.disc and self.fovea):
            return None
        return Anatomy(self.disc.centre, self.disc.diameter, self.fovea, round(self.disc.cup_to_disc, 2))


@dataclass(frozen=True)
class Localiser:
    standard: Graph
    wide: Graph
    method: FoveaMethod = "heatmap"

    def locate(self, photo: Photo, field: Field) -> Located:
        """Look at the scale of `field` first, and at the other if the anatomy disagrees."""
        first, second = (self._as_wide, self._as_standard) if field == "uwf" else (self._as_standard, self._as_wide)
        located = first(photo)
        if _measured_field(photo, located) == field:
            return located
        other = second(photo)
        # A bright speck, or a sliver of disc at the rim of a standard photo, passes for a small disc.
        if other.field == "uwf" and other.disc and math.dist(other.disc.centre, photo.centre) > 0.28 * photo.span:
            return located
        return other if _measured_field(photo, other) == other.field else located

    def _as_standard(self, photo: Photo) -> Located:
        maps = unet.Maps.of(photo, photo.whole(unet.SIDE), self.standard)
        disc = maps.disc()
        if not disc:
            return Located("fundus", photo, photo)
        return Located("fundus", photo, photo, disc, *self._fovea(photo, maps, disc))

    def _as_wide(self, photo: Photo) -> Located:
        maps = unet.Maps.of(photo, photo.whole(unet.WIDE_SIDE), self.wide)
        retina, disc = maps.without_lids(photo), maps.disc()
        if not disc:
            return Located("uwf", retina, retina.part(photo.centre, photo.span / 3))
        macula, guessed = self._fovea(photo, maps, disc)
        # The disc is a dozen pixels across at that scale, so both are looked at again from close by.
        pole = posterior_pole(retina, disc.centre, macula)
        close = unet.Maps.of(pole, pole.whole(unet.SIDE), self.standard)
        again = close.disc()
        if again and math.dist(again.centre, disc.centre) < disc.diameter:
            disc, (closer, lost) = again, self._fovea(pole, close, again)
            if not lost:
                macula, guessed = closer, False
        return Located("uwf", retina, posterior_pole(retina, disc.centre, macula), disc, macula, guessed)

    def _fovea(self, photo: Photo, maps: unet.Maps, disc: unet.Disc) -> tuple[Point, bool]:
        peak, height = maps.fovea(disc)
        guessed = height < SURE_OF_FOVEA
        if guessed or self.method == "contours":
            peak = fovea.darkest(photo, fovea.expected(photo, disc.centre, disc.diameter), disc.diameter)
        return peak, guessed


def posterior_pole(photo: Photo, disc: Point, macula: Point) -> Photo:
    """The round part of an ultra-wide photo that a standard camera would have taken."""
    centre = 0.8 * macula[0] + 0.2 * disc[0], 0.8 * macula[1] + 0.2 * disc[1]
    return photo.part(centre, POLE_SPAN * math.dist(disc, macula))


def _measured_field(photo: Photo, located: Located) -> Field | None:
    """The disc must be small as well as near the fovea, since either alone can be a mistake or an odd eye."""
    if not (located.disc and located.fovea):
        return None
    distance = max(math.dist(located.disc.centre, located.fovea), 2.2 * located.disc.diameter)
    return "uwf" if photo.span > WIDE_SPAN * distance else "fundus"
