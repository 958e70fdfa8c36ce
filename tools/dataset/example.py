"""One labelled image."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from firmware_bridge import formats
from firmware_bridge.capture import Capture
from firmware_bridge.errors import UnreadableError
from models.codes import NORMAL
from tools.dataset import labels as vocabulary


@dataclass(frozen=True)
class Example:
    """One row of a manifest."""

    path: Path
    modality: str
    """`oct`, `fundus` or `uwf`. Without a `field` cell it is what the labels and columns suggest."""
    split: str
    labels: tuple[str, ...]
    patient: str
    """Unique to the image when the manifest gives no id."""
    source: str
    device: str
    detail: str
    columns: Mapping[str, str]
    """Every cell, by lower-case column name: landmarks, masks, `assessed`. Empty where the manifest is silent."""
    folder: Path = Path()
    """What the manifest's paths are relative to."""

    @property
    def diseases(self) -> tuple[str, ...]:
        return tuple(code for code in self.labels if code != NORMAL)

    def assessed(self, code: str) -> bool:
        """Whether the labels settle this disease. A missing label is a negative only for what was assessed."""
        if self.modality == "oct":  # The column is for photos, and a manifest may list both kinds.
            return bool(self.labels)
        looked_for = self.columns.get("assessed", "all") or "all" * (NORMAL in self.labels)
        return code in self.labels or looked_for == "all" or code in looked_for.split(";")

    def qualifier(self, code: str) -> str | None:
        """Wet or dry for AMD, or the grade of DR, where `detail` gives it."""
        if code == "AMD" and code in self.labels and self.modality != "oct":
            return "wet"
        return vocabulary.qualifier(code, self.detail) if code in self.labels else None

    def point(self, landmark: str) -> tuple[float, float] | None:
        """The centre of the `disc` or the `fovea`, in the file's pixels."""
        x, y = self.columns.get(f"{landmark}_x"), self.columns.get(f"{landmark}_y")
        return (float(x), float(y)) if x and y else None

    def mask(self, column: str) -> Path | None:
        return self.folder / self.columns[column] if self.columns.get(column) else None

    def seen_as(self, modality: str | None) -> "Example":
        """This example as the kind of picture that the gate found it to be, unless the manifest says what it is."""
        if self.columns.get("field") or modality in (None, self.modality):
            return self
        labels = vocabulary.for_modality(vocabulary.parse(self.columns.get("labels", "")), str(modality), self.detail)
        return replace(self, modality=str(modality), labels=labels)


def load(example: Example) -> Capture:
    """The capture that the labels describe, decoded as the station would. Raises a `BridgeError` for a bad file."""
    eye = example.columns.get("eye")
    captures = formats.read(example.path)
    if len(captures) > 1:
        captures = [capture for capture in captures if eye and capture.eye == eye]
    if len(captures) != 1:
        raise UnreadableError("This file holds several captures. Export one, or name its eye in the `eye` column.")
    return captures[0]
