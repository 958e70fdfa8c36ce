"""The schema of a bundle's `manifest.json`."""

from typing import Literal

from pydantic import JsonValue

from models.reliability import Evidence, Frozen


class Part(Frozen):
    """One model of the bundle: `oct` or `iedss`. Its files lie in the folder of that name."""

    preprocessing: int
    classes: tuple[str, ...]
    """Every code that the model may report or lists as one that it cannot rule out."""
    evidence: dict[str, Evidence]
    sources: tuple[str, ...]
    """The data sets that it was trained on."""
    reference: dict[str, tuple[float, ...]]
    """Deciles (0 to 100%) of `quality` and `unfamiliarity` on `val`, for `drift`."""
    decision: dict[str, JsonValue]
    """Calibration and thresholds, in the model's own schema."""


class Manifest(Frozen):
    format: Literal[1] = 1
    version: str
    parent: str | None = None
    """For a site's overlay, the hash of the bundle whose other files it uses."""
    parts: dict[str, Part]
    files: dict[str, str]
    """SHA-256 of each file. Beside every graph `X.onnx` lies `X.known.npz`, its known answer."""
