"""Where DICOM keeps the eye, the spacing and the kind of scan (PS3.3, C.7.6.16 and C.8.17)."""

from collections.abc import Iterator
from typing import Any

from pydicom.dataset import Dataset

from firmware_bridge import sop_classes
from firmware_bridge.errors import NotForGradingError
from firmware_bridge.formats import labels

_CIRCLE_PATTERNS = {"128284", "128285", "128287"}  # CID 4272. Circle-raster, 128286, holds macular lines too.
_NOT_COLOUR = {"FA", "ICG", "FAF", "AF", "AUTOFLUORESCENCE", "IR", "INFRARED", "REDFREE", "RED FREE", "LOCALIZER"}


def check_gradable(dataset: Dataset, sop_class: str) -> None:
    if sop_class in sop_classes.NEVER_GRADED:
        raise NotForGradingError(
            f"This is {sop_classes.NEVER_GRADED[sop_class]}, which is never graded. Send the B-scans or the photo too."
        )
    if sop_class == sop_classes.TOMOGRAPHY:
        if _is_elsewhere(dataset):
            raise labels.not_the_macula()
    elif sop_class in sop_classes.PHOTOGRAPHY + sop_classes.WIDE_FIELD:
        grey = str(dataset.get("PhotometricInterpretation")).startswith("MONOCHROME")
        if grey or _NOT_COLOUR.intersection(_values(dataset.get("ImageType"))):
            raise NotForGradingError(
                "This is a localiser, angiogram or autofluorescence image, which is never graded. "
                "Send the B-scans or the colour photo too."
            )


def eye(dataset: Dataset, frame: int) -> labels.Eye | None:
    anatomy = [item.get("FrameLaterality") for item in _macros(dataset, frame, "FrameAnatomySequence")]
    whole = [dataset.get("ImageLaterality"), dataset.get("Laterality")]
    if any(anatomy):  # "Both" describes the file, and each frame says which it is.
        whole = [value for value in whole if value != "B"]
    return labels.eye(value for value in whole + anatomy if value != "U")


def stack(dataset: Dataset, frame: int) -> tuple[str, ...]:
    """What must be equal for two frames to be slices of one volume."""
    sides = (item.get("FrameLaterality") for item in _macros(dataset, frame, "FrameAnatomySequence"))
    return tuple(str(side) for side in sides)


def is_circle(dataset: Dataset, frame: int) -> bool:
    places = _macros(dataset, frame, "OphthalmicFrameLocationSequence")
    return any(place.get("OphthalmicImageOrientation") == "NONLINEAR" for place in places)


def spacing(dataset: Dataset, frame: int) -> tuple[float, float] | None:
    for holder in (*_macros(dataset, frame, "PixelMeasuresSequence"), dataset):
        try:
            steps = _values(holder.get("PixelSpacing"))
        except ValueError:  # Such as a decimal comma. The picture is still good.
            continue
        if len(steps) == 2 and (found := labels.spacing(*steps)):
            return found
    return None


def _is_elsewhere(dataset: Dataset) -> bool:
    if any(code.get("CodeValue") in _CIRCLE_PATTERNS for code in dataset.get("ScanPatternTypeCodeSequence") or ()):
        return True
    holders = (dataset, *_macros(dataset, 0, "FrameAnatomySequence"))
    regions = [code.get("CodeMeaning") for holder in holders for code in holder.get("AnatomicRegionSequence") or ()]
    texts = (*regions, dataset.get("SeriesDescription"), dataset.get("ProtocolName"))
    return labels.names_another_place(" ".join(str(text) for text in texts if text))


def _macros(dataset: Dataset, frame: int, keyword: str) -> Iterator[Dataset]:
    """The items of a functional group: this frame's own, then the shared."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or ())):
        yield from group.get(keyword) or ()


def _values(value: Any) -> list[str]:
    if value is None:
        return []
    return [str(value)] if isinstance(value, str | float) else [str(part) for part in value]
