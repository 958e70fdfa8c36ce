"""What the technician records about the patient at one visit."""

import re
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from device.errors import DeviceError
from device.files import explain

Eye = Literal["R", "L"]
EYES: dict[Eye, str] = {"R": "right", "L": "left"}

Symptom = Literal["sudden_loss", "curtain", "flashes_floaters", "painful_red_eye", "distortion"]
SYMPTOMS: dict[Symptom, str] = {
    "sudden_loss": "Sudden loss of vision",
    "curtain": "A curtain or shadow over the vision",
    "flashes_floaters": "New flashes or floaters",
    "painful_red_eye": "A painful red eye",
    "distortion": "New distortion: straight lines look bent",
}

_BELOW_THE_CHART = {"CF": 0.014, "HM": 0.005, "PL": 0.002, "LP": 0.002, "NPL": 0.0, "NLP": 0.0}
_SNELLEN = re.compile(r"(\d+(?:\.\d+)?)/(\d+(?:\.\d+)?)(?:[+-]\d)?")


def patient_key(patient_id: str) -> str:
    """The form in which ids are compared: whatever their case or surrounding spaces."""
    return unicodedata.normalize("NFKC", patient_id).strip().casefold()


def decimal_acuity(acuity: str) -> float:
    """1.0 for 6/6. A bare number is refused: 1.0 is perfect as a decimal and nearly blind as logMAR."""
    if acuity in _BELOW_THE_CHART:
        return _BELOW_THE_CHART[acuity]
    match = _SNELLEN.fullmatch(acuity)
    if not match or not 0 < float(match[1]) <= 2.5 * float(match[2]):
        raise ValueError("write acuity as a fraction such as 6/12, 20/40 or 5/10, or as CF, HM, PL or NPL")
    return float(match[1]) / float(match[2])


def _tidy_acuity(text: str) -> str:
    acuity = "".join(text.split()).upper().replace(",", ".")
    decimal_acuity(acuity)
    return acuity


def _one_line(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("it holds a control character")
    return text


Acuity = Annotated[str, AfterValidator(_tidy_acuity)]
Text = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]


class Intake(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    patient_id: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_one_line)]
    name: Text = ""
    contact: Text = ""
    birth_year: Annotated[int, Field(ge=1900, le=2200)] | None = None
    diabetes: bool | None = None
    acuity: dict[Eye, Acuity] = {}
    pressure: dict[Eye, Annotated[float, Field(gt=0, le=90)]] = {}
    """In mmHg."""
    symptoms: tuple[Symptom, ...] = ()
    consent: bool = False
    """To share this visit's images with the centre."""

    @classmethod
    def of(cls, **typed: Any) -> "Intake":
        """Build one from a form's text, where a blank means not recorded."""
        try:
            return cls(**typed)
        except ValidationError as error:
            raise DeviceError(explain(error)) from error

    def changed(self, **typed: Any) -> "Intake":
        return self.of(**{**self.model_dump(), **typed})

    @property
    def key(self) -> str:
        return patient_key(self.patient_id)

    @field_validator("birth_year", mode="before")
    @classmethod
    def _blank_is_unknown(cls, typed: Any) -> Any:
        return typed.strip() or None if isinstance(typed, str) else typed

    @field_validator("acuity", "pressure", mode="before")
    @classmethod
    def _blank_is_unmeasured(cls, typed: dict[str, Any]) -> dict[str, str]:
        return {
            eye: str(value).replace(",", ".")
            for eye, value in typed.items()
            if value is not None and str(value).strip()
        }

    @field_validator("symptoms")
    @classmethod
    def _in_order(cls, ticked: tuple[Symptom, ...]) -> tuple[Symptom, ...]:
        return tuple(symptom for symptom in SYMPTOMS if symptom in ticked)
