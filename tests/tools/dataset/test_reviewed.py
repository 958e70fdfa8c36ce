from device.outbound.records import Diagnosis, EyeVerdict
from models.codes import NAMES, NORMAL, QUALIFIERS
from models.reading import Reading
from sync.bookkeeping import in_words
from tools.dataset.labels import for_modality, parse
from tools.dataset.reviewed import reviewed

SCAN, PHOTO = Reading("oct"), Reading("fundus")


def test_every_diagnosis_that_the_centre_can_give_reads_back():
    for code in set(NAMES) - {NORMAL}:
        for qualifier in (None, *QUALIFIERS.get(code, ())):
            (words,) = in_words(EyeVerdict(gradable=True, diagnoses=(Diagnosis(code=code, qualifier=qualifier),)))
            for modality in ("oct", "fundus"):
                assert for_modality(parse(words), modality) == for_modality([(code, qualifier or "")], modality)
            assert parse(words)[0][1] == (qualifier or "")


def test_only_clear_and_standing_verdicts_become_labels(site):
    site.visit(SCAN, Reading("oct", "blurred"), verdict=("wet age-related macular degeneration",), patient="wet")
    site.visit(SCAN, PHOTO, verdict=("normal",), patient="well")
    site.visit(SCAN, PHOTO, verdict=("diabetic retinopathy",), patient="seen on which")
    site.visit(SCAN, verdict=in_words(EyeVerdict(gradable=False)), patient="obscured")
    site.visit(SCAN, patient="unanswered")
    site.clinic.visits.update(site.visit(SCAN, verdict=("macular hole",)), patient_id="corrected")
    found = [(one.patient, one.modality, one.labels, one.qualifier("AMD")) for one, _ in reviewed(site.clinic)]
    assert found == [
        ("wet", "oct", ("AMD",), "wet"),
        ("well", "oct", (NORMAL,), None),
        ("well", "fundus", (NORMAL,), None),
    ]
