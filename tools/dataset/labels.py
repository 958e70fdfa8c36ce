"""The words that people write for a disease, as the papers' codes."""

import difflib
import re
from collections.abc import Iterable
from functools import cache

from models.codes import NAMES, NORMAL, OCT_CLASSES, OTHER, PHOTO_CLASSES, QUALIFIERS

Label = tuple[str, str]
"""A code, and the wording that narrows it (`CNV`, `severe`) or nothing."""

PHOTO_ONLY = frozenset({"VH", "RMO", "RT", "ODE", "OA", "SG", "MHE"})

# The two papers have different codes for the same diseases.
_ON_OCT = {"EMM": "ERM", "CSCR": "CSC", "CRVO": "RVO", "BRVO": "RVO", "RD": "RRD"}
_ON_PHOTOS = {"ERM": "EMM", "CSC": "CSCR", "RRD": "RD"}

_WORDINGS = {
    "wet": r"(?<!non )(?<!no )\b(cnv|wet|neovascular|exudative)\b",
    "dry": r"\b(drusen|dry|non ?(neovascular|exudative))\b",
    "proliferative": r"\bgrade 4\b|\bpdr\b|(?<!non )\bproliferative",
    "severe": r"\bgrade 3\b|\bsevere\b",
    "moderate": r"\bgrade 2\b|\bmoderate\b",
    "mild": r"\bgrade 1\b|\bmild\b",
}


def plain(text: str) -> str:
    """Without letter case, punctuation or British spelling."""
    return " ".join(re.findall(r"[^\W_]+", text.casefold().replace("oede", "ede").replace("haem", "hem")))


def _known() -> dict[str, Label]:
    known = {plain(word): (code, "") for code, name in NAMES.items() for word in (code, name)}
    for code, names in {"AMD": ("amd", plain(NAMES["AMD"])), "DR": ("dr", "npdr", plain(NAMES["DR"]))}.items():
        for word in QUALIFIERS[code]:
            known |= {text: (code, word) for name in names for text in (f"{word} {name}", f"{name} {word}")}
    return known | {
        **dict.fromkeys(("healthy", "wnl"), (NORMAL, "")),
        **dict.fromkeys(("cnv", "choroidal neovascularisation", "choroidal neovascularization"), ("AMD", "CNV")),
        **dict.fromkeys(("dme", "dmo", "diabetic macular edema"), ("DR", "DME")),
        **dict.fromkeys(("csr", "central serous retinopathy"), ("CSC", "")),
        "drusen": ("AMD", "DRUSEN"),
        "npdr": ("DR", ""),
        "pdr": ("DR", "proliferative"),
        "cataract": ("RMO", ""),
        "glaucoma": ("SG", ""),
    }


_KNOWN = _known()


@cache
def parse(cell: str) -> tuple[Label, ...]:
    """Raises ValueError with the cause."""
    found = []
    for part in re.split(r"[;,|+]", cell):
        if not (word := plain(part)):
            continue
        if word not in _KNOWN:
            near = difflib.get_close_matches(word[:80], _KNOWN, 1)
            hint = (
                f"Did you mean {_KNOWN[near[0]][0]}?" if near else f"Write {OTHER} for one outside the papers' codes."
            )
            raise ValueError(f"{part.strip()[:80]!r} is not a disease that Retriage knows. {hint}")
        found.append(_KNOWN[word])
    if NORMAL in (codes := {code for code, _ in found}) and len(codes) > 1:
        raise ValueError(f"{cell!r} is both normal and diseased. Keep one of them.")
    return tuple(found)


def for_modality(labels: Iterable[Label], modality: str, detail: str = "") -> tuple[str, ...]:
    """Each model's own codes. A disease outside its list is OTHER, as is dry AMD on a photo."""
    synonyms, classes = (_ON_OCT, OCT_CLASSES) if modality == "oct" else (_ON_PHOTOS, (NORMAL, *PHOTO_CLASSES))
    codes = []
    for code, wording in labels:
        dry_on_photo = modality != "oct" and code == "AMD" and qualifier(code, f"{wording} {detail}") == "dry"
        own = synonyms.get(code, code)
        codes.append(own if own in classes and not dry_on_photo else OTHER)
    return tuple(dict.fromkeys(codes))


def qualifier(code: str, detail: str) -> str | None:
    """The gravest one that `detail` names."""
    text = plain(detail)
    named = (
        word for word, pattern in _WORDINGS.items() if word in QUALIFIERS.get(code, ()) and re.search(pattern, text)
    )
    return next(named, None)
