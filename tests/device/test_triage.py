import pytest

from device import triage
from device.errors import DeviceError
from device.home import Home
from device.triage import Current, Table
from models.codes import NORMAL, OCT_CLASSES, PHOTO_CLASSES
from models.manifest import Part
from models.reading import Finding


def part(*classes):
    return Part(preprocessing=1, classes=classes, evidence={}, sources=(), reference={}, decision={})


def edit(home, old, new):
    path = triage.editable(Home(home))
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("modality", "code", "qualifier", "urgency"),
    [
        ("oct", "AMD", None, "urgent"),
        ("oct", "AMD", "dry", "routine"),
        ("oct", "RVO", None, "urgent"),
        ("oct", "DR", None, "soon"),
        ("fundus", "DR", "mild", "routine"),
        ("uwf", "DR", "proliferative", "urgent"),
        ("uwf", "VH", None, "emergency"),
    ],
)
def test_the_most_specific_row_is_used(modality, code, qualifier, urgency):
    assert Table.default().urgency(modality, Finding(code, 1, qualifier)) == urgency


def test_a_bundle_with_a_class_that_the_table_lacks_is_refused():
    Table.default().check({"oct": part(*OCT_CLASSES), "iedss": part(*PHOTO_CLASSES)})
    with pytest.raises(DeviceError, match="no row for TUMOUR"):
        Table.default().check({"oct": part(NORMAL, "TUMOUR")})


def test_an_edit_takes_effect_only_once_it_is_signed(home):
    triage.sign(Home(home), "Dr Rao")
    current, hole = Current(Home(home)), Finding("MH", 1)
    edit(home, '"MH" = { urgency = "soon"', '# Our surgeon visits weekly.\n"MH" = { urgency = "urgent"')
    with pytest.raises(DeviceError, match="not signed off"):
        Table.load(Home(home))
    assert (current().urgency("oct", hole), bool(current.problem)) == ("soon", True)

    triage.sign(Home(home), 'Dr "Ōta"')
    assert (current().urgency("oct", hole), current().signed.by, current.problem) == ("urgent", 'Dr "Ōta"', None)
    assert current().hash != Table.default().hash
    assert "Our surgeon" in Home(home).table.read_text()


def test_a_table_saved_on_windows_is_the_same_table(home):
    signed = triage.sign(Home(home), "Dr Rao")
    path = Home(home).table
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Table.load(Home(home)).hash == signed.hash == triage.sign(Home(home), "Dr Rao").hash


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"MH" = { urgency = "soon"', '"MH" = { urgency = "observation"', "findings.MH.urgency"),
        ('"AMD.dry"', '"AMD.dri"', "findings.AMD.dri"),
        ('"DR.mild"', '"RD.mild"', "findings.RD.mild"),
        ("curtain =", "#", "no row for curtain"),
        ("urgent = 2", "urgent = 20", "review_days.urgent"),
        ("[symptoms]", "[symptoms", "not valid TOML"),
    ],
)
def test_a_mistake_cannot_be_signed(home, old, new, named):
    edit(home, old, new)
    with pytest.raises(DeviceError, match=named):
        triage.sign(Home(home), "Dr Rao")
