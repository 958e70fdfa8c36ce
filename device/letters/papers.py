"""Makes a visit's letter and slip, and records that they were made."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from device import files
from device.clinic import Clinic
from device.errors import DeviceError
from device.letters import slip
from device.letters.page import A4, A5, one_page
from device.letters.referral import Referral, pictured
from device.pictures import picture
from device.settings import Settings
from device.visit import Visit

_PICTURE_PIXELS = 1000  # about 300 dpi


@dataclass(frozen=True)
class Papers:
    letter: Path
    slip: Path
    warning: str | None = None

    def copy_to(self, folder: Path) -> list[Path]:
        copies = [folder / path.name for path in (self.letter, self.slip)]
        for original, copy in zip((self.letter, self.slip), copies, strict=True):
            files.write(copy, original.read_bytes())
        return copies


def make(clinic: Clinic, case: str, operator: str = "") -> Papers:
    visit, site = clinic.cases.get(case), Settings.load(clinic.home).site
    if (intake := visit.intake) is None:
        raise DeviceError("Assign this capture to a patient first.")
    referral = Referral(visit, intake, site, clinic.table().signed, _pictures(clinic, visit))
    documents = {
        "letter": one_page(A4, referral.title, referral.write),
        "slip": one_page(A5, "Patient's slip", lambda page: slip.write(page, visit, intake, site)),
    }
    paths = {name: clinic.home.letters / f"{case}-{name}.pdf" for name in documents}
    # In one transaction, so that a correction or an erasure cannot slip in and leave a stale letter behind.
    with clinic.store.transaction():
        if clinic.cases.get(case).letter_basis != visit.letter_basis:
            raise DeviceError("The visit changed while its letter was being made. Make the letter again.")
        for name, document in documents.items():
            files.write(paths[name], document.pdf)
        clinic.visits.record_letter(visit, operator)
    missing = "".join(sorted({character for document in documents.values() for character in document.unprintable}))
    warning = (
        f"No installed font has the characters {missing}, so they are printed as codes. Write them in by hand, "
        "or install the packages fonts-noto-core and fonts-noto-cjk and make the letter again."
    )
    return Papers(paths["letter"], paths["slip"], warning if missing else None)


def _pictures(clinic: Clinic, visit: Visit) -> dict[str, Image.Image]:
    pictures = {}
    for capture in pictured(visit):
        with suppress(DeviceError):  # a lost picture must not hold up a referral
            pictures[capture.id] = image = Image.fromarray(picture(clinic.store.images, capture))
            image.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
    return pictures
