"""What a specialist can diagnose, and the centre's words for what devices send as codes."""

from device.outbound.records import Diagnosis
from models.codes import QUALIFIERS, full_name
from models.reading import FlagName

_CODES = (
    *("AMD", "DR", "MH", "ERM", "CSC", "MHE", "BRVO", "CRVO", "RVO", "RAO"),
    *("RRD", "RD", "RT", "VH", "ODE", "OA", "SG", "RMO", "OTHER"),
)
DIAGNOSES = {
    f"{code}.{qualifier}" if qualifier else code: Diagnosis.model_validate({"code": code, "qualifier": qualifier})
    for code in _CODES
    for qualifier in (*QUALIFIERS.get(code, ()), *([] if code == "AMD" else [None]))
}

_FAMILIES = {"EMM": "ERM", "CSCR": "CSC", "BRVO": "RVO", "CRVO": "RVO", "RRD": "RD"}

FLAGS: dict[FlagName, str] = {
    "uncertain": "The model cannot settle on one answer.",
    "under_represented": "The model learned this finding from few patients, or is often wrong about it.",
    "unfamiliar": "The image is unlike those that the model was trained on.",
    "unvalidated": "The model has not been validated on this kind of image.",
    "low_quality": "The image is gradable, but only just.",
}


def family(code: str) -> str:
    """One code for a disease that the OCT and photo models name differently, or divide differently."""
    return _FAMILIES.get(code, code)


def name(diagnosis: Diagnosis) -> str:
    return full_name(diagnosis.code, diagnosis.qualifier)


def short(diagnosis: Diagnosis) -> str:
    return f"{diagnosis.qualifier} {diagnosis.code}" if diagnosis.qualifier else diagnosis.code


def snellen(decimal: float) -> str:
    if decimal < 0.016:
        return "CF" if decimal > 0.01 else "HM" if decimal > 0.003 else "PL" if decimal else "NPL"
    return f"6/{6 / decimal:.2g}" if decimal > 0.1 else f"{60 * decimal:.2g}/60"
