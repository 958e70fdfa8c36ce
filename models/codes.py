"""The papers' disease codes and what they stand for."""

NORMAL = "NORMAL"
OTHER = "OTHER"

OCT_CLASSES = (NORMAL, "AMD", "DR", "MH", "ERM", "CSC", "RVO", "RAO", "RRD")
PHOTO_CLASSES = (
    *("VH", "RMO", "RD"),
    *("DR", "AMD", "CRVO", "BRVO", "CSCR", "MH", "EMM", "RT", "MHE"),
    *("ODE", "OA", "SG"),
    OTHER,
)
QUALIFIERS = {"AMD": ("wet", "dry"), "DR": ("mild", "moderate", "severe", "proliferative")}

LESION_NAMES = {
    "MA": "microaneurysm",
    "IRH": "intraretinal haemorrhage",
    "HE": "hard exudate",
    "CWS": "cotton wool spot",
    "CNV": "choroidal neovascularisation",
    "SRH": "subretinal haemorrhage",
    "PRH": "preretinal haemorrhage",
    "SRD": "serous retinal detachment",
    "ERM": "epiretinal membrane",
    "MH": "macular hole",
    "RT": "retinal tear",
}

NAMES = {
    NORMAL: "normal",
    OTHER: "other abnormality",
    "AMD": "age-related macular degeneration",
    "BRVO": "branch retinal vein occlusion",
    "CRVO": "central retinal vein occlusion",
    "CSC": "central serous chorioretinopathy",
    "CSCR": "central serous chorioretinopathy",
    "DR": "diabetic retinopathy",
    "EMM": "epimacular membrane",
    "ERM": "epiretinal membrane",
    "MH": "macular hole",
    "MHE": "macular haemorrhage",
    "OA": "optic atrophy",
    "ODE": "optic disc oedema",
    "RAO": "retinal artery occlusion",
    "RD": "retinal detachment",
    "RMO": "refractive media opacity",
    "RRD": "rhegmatogenous retinal detachment",
    "RT": "retinal tear",
    "RVO": "retinal vein occlusion",
    "SG": "suspected glaucoma",
    "VH": "vitreous haemorrhage",
}


def full_name(code: str, qualifier: str | None = None) -> str:
    name = NAMES.get(code, code)
    return f"{qualifier} {name}" if qualifier else name
