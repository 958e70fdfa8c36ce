"""The four stages in order (figure 2), from a colour photo to a `Reading`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from models.arrays import Floats, Pixels
from models.bundle import Bundle
from models.codes import OTHER
from models.iedss import cafpn, close_ups, disc_classifier, lesion_atlas, preliminary_screen, quality, regions, unet
from models.iedss.decision import Decider
from models.iedss.features import Features
from models.iedss.gate import Field
from models.iedss.localisation import FoveaMethod, Localiser, Located
from models.iedss.view import Photo, network_input
from models.reading import ADVICE, Flag, Lesion, Reading
from models.runtimes.backend import Graph
from models.runtimes.runtime import Runtime

GRAPHS = (preliminary_screen.GRAPH, unet.GRAPH, unet.WIDE_GRAPH, cafpn.GRAPH, disc_classifier.GRAPH)
NO_FOVEA = "The fovea cannot be made out, so the macula may be out of view or diseased."


@dataclass(frozen=True)
class Measured:
    located: Located
    lesions: tuple[Lesion, ...]
    features: Features


@dataclass(frozen=True)
class Stages:
    """The networks. Training runs these too, so that the heads are fitted on what a device will measure."""

    graph: Callable[[str], Graph]
    fovea: FoveaMethod
    lesion_types: Sequence[str]

    def locate(self, photo: Photo, field: Field) -> Located:
        # A clinic with a standard camera seldom needs the wide graph, so it is compiled on first use.
        wide: Graph = lambda inputs: self.graph(unet.WIDE_GRAPH)(inputs)  # noqa: E731
        return Localiser(self.graph(unet.GRAPH), wide, self.fovea).locate(photo, field)

    def detect(self, located: Located) -> list[cafpn.Detection]:
        return cafpn.detect(located, self.graph(cafpn.GRAPH), self.lesion_types)

    def measure(self, photo: Photo, field: Field) -> Measured:
        located = self.locate(photo, field)
        parts: dict[str, Floats | float] = {"image": self._screen(located.pole), "detail": quality.detail(located.pole)}
        if located.field == "uwf":
            parts |= {"periphery": self._screen(located.retina), "wide": 1}
        if not (located.disc and (anatomy := located.anatomy)):
            return Measured(located, (), Features.of(**parts))
        found = self.detect(located)
        lesions = lesion_atlas.lesions(found, anatomy)
        parts |= {name: self._embed(disc_classifier.GRAPH, v) for name, v in close_ups.views(located, found).items()}
        features = Features.of(
            **parts,
            atlas=lesion_atlas.geostatistics(lesions),
            burden=lesion_atlas.burden(found, anatomy),
            cup_to_disc=located.disc.cup_to_disc,
            macular_blood=lesion_atlas.macular_haemorrhage(found, anatomy),
            located=1,
        )
        return Measured(located, lesions, features)

    def _screen(self, photo: Photo) -> Floats:
        return self._embed(preliminary_screen.GRAPH, preliminary_screen.view(photo))

    def _embed(self, name: str, view: Pixels) -> Floats:
        return self.graph(name)({"view": network_input(view)})["embedding"][0]  # type: ignore[no-any-return]


class Cascade:
    """Safe to call from several threads."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.decider = Decider.of(bundle)
        networks = self.decider.thresholds.networks
        self.stages = Stages(cache(runtime.graph), networks.fovea, networks.lesion_types)

    def warm_up(self) -> None:
        for name in GRAPHS:
            self.stages.graph(name)

    def read(self, rgb: Pixels, modality: Field) -> Reading:
        photo = Photo.of(rgb)
        if fault := quality.exposure_fault(photo, modality):
            return Reading(modality, fault)
        measured = self.stages.measure(photo, modality)
        located, reading = measured.located, self.decider.decide(measured.features)
        found = [finding.code for finding in reading.findings]

        fault = "blurred" if (reading.quality or 0) < 0 else quality.framing_fault(photo, located)
        if fault:
            plain_colour = not located.disc and photo.mask.mean() > 250  # no camera's field either: not a cataract
            if plain_colour or not _explained(fault, found):
                return Reading(located.field, fault)
        if doubt := ADVICE[fault] if fault else NO_FOVEA if located.guessed else None:
            others = (flag for flag in reading.flags if flag.name != "low_quality")
            reading = replace(reading, flags=(*others, Flag("low_quality", doubt)))
        reading = replace(reading, retina=(located.retina if located.retina.mask.any() else photo).box)
        if not (anatomy := located.anatomy):
            unseen = dict.fromkeys(regions.REGIONS)
            return replace(reading, atlas=unseen, summary="the disc cannot be seen, so no lesions were looked for")
        atlas = lesion_atlas.atlas(measured.lesions, found, located.retina, anatomy)
        return replace(
            reading,
            eye=None if doubt else regions.eye(anatomy),
            anatomy=anatomy,
            lesions=measured.lesions,
            atlas=atlas,
            summary=lesion_atlas.sentence(atlas, anatomy.cup_to_disc),
        )


def _explained(fault: str, found: Sequence[str]) -> bool:
    """Whether a disease accounts for the poor view, so that a retake would only delay the referral."""
    causes = (*preliminary_screen.OBSCURING, "ODE", *([OTHER] if fault == "no_disc" else []))
    return any(code in causes for code in found)
