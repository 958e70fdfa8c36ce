import csv
import io
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tools.dataset import read_manifest
from tools.errors import ToolError

CLEAN = "path,patient,split,label\nscans/a.png,p1,train,NORMAL\nscans/b.png,p2,test,DR\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "abc":
        (tmp_path / "scans" / f"{name}.png").touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "manifest.csv")

    return read


def essence(examples):
    return [(example.path, example.modality, example.patient, example.split, example.labels) for example in examples]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="excel"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old-mac"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " , "), id="spaces"),
        pytest.param(CLEAN.swapcase(), id="letter-case"),
        pytest.param(CLEAN.replace("/", "\\"), id="backslashes"),
        pytest.param(CLEAN.replace("\n", ",,\n\n,,,,,\n"), id="blank-rows-and-columns"),
        pytest.param('Clinic 4" scans; March, 2026,,,\n,,,\n' + CLEAN, id="title"),
        pytest.param(CLEAN.replace("DR", "Diabetic Retinopathy").replace("NORMAL", "healthy"), id="full-names"),
        pytest.param(CLEAN.replace("path,patient,split,label", "File name,Patient ID,Split,Diagnosis"), id="headings"),
        pytest.param(CLEAN.replace("scans/b", "path,patient,split,label\nscans/b"), id="pasted-together"),
    ],
)
def test_reads_the_same_as_a_clean_manifest(read, saved):
    assert essence(read(saved)) == essence(read(CLEAN))
    assert [example.labels for example in read(saved)] == [("NORMAL",), ("DR",)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("scans/c.png,p3,test,Diabetic retinopaty", "Did you mean DR"),
        ("scans/c.png,p3,test,NORMAL;DR", "both normal and diseased"),
        ("scans/c.png,p3,test,", "no label"),
        ("scans/c.png,p3,tset,DR", "the split is 'tset'"),
        ("scans/c.png,P1,test,DR", "`test` here and in `train` in row 4"),
        ("scans/c.png,p3,test,DR,AMD", "more cells than the header"),
        ('scans/c.png,"p3,test,DR\nscans/d.png,p4,test,DR', "quote"),
        ("scans/z.png,p3,test,DR", "no file 'scans/z.png'"),
        ("C:\\scans\\c.png,p3,test,DR", "no file"),
        ("x" * 5000 + ",p3,test,DR", "no file"),
        ("scans/a.png,p1,train,DR", "also in row 4"),
        (",p3,test,DR", "no path"),
    ],
)
def test_names_the_row_as_the_spreadsheet_numbers_it_and_the_cause(read, row, cause):
    with pytest.raises(ToolError, match=f"row 6: .*{cause}"):
        read("A title\n\n" + CLEAN + row)


def test_other_encodings_and_other_files_are_refused_with_the_fix(read):
    with pytest.raises(ToolError, match=r"row 3: .*CSV UTF-8"):
        read(CLEAN.replace("p2", "Müller"), "cp1252")
    with pytest.raises(ToolError, match="no header"):
        read("a,b\n1,2\n")
    with pytest.raises(ToolError, match="lists no images"):
        read("path,label\n")


@pytest.mark.parametrize(
    ("field", "label", "codes", "qualifiers"),
    [
        ("oct", "Epimacular membrane", ("ERM",), {}),
        ("standard", "epiretinal membrane; severe NPDR", ("EMM", "DR"), {"DR": "severe"}),
        ("oct", "drusen", ("AMD",), {"AMD": "dry"}),
        ("oct", "Wet AMD", ("AMD",), {"AMD": "wet"}),
        ("Ultra-wide", "dry AMD", ("OTHER",), {}),
        ("standard", "optic disc edema + vitreous hemorrhage", ("ODE", "VH"), {}),
        ("oct", "glaucoma", ("OTHER",), {}),
    ],
)
def test_labels_become_the_codes_of_that_model(read, field, label, codes, qualifiers):
    (example,) = read(f"path,field,label\nscans/a.png,{field},{label}\n")
    assert example.labels == codes
    assert {code: example.qualifier(code) for code in codes if example.qualifier(code)} == qualifiers


@pytest.mark.parametrize(
    ("detail", "grade"),
    [
        ("mild nonproliferative", "mild"),
        ("Severe non-proliferative", "severe"),
        ("DR=NPDR", None),
        ("DR=PDR", "proliferative"),
    ],
)
def test_non_proliferative_is_not_proliferative(read, detail, grade):
    assert read(f"path,label,detail\nscans/a.png,DR,{detail}\n")[0].qualifier("DR") == grade


def test_a_missing_label_is_a_negative_only_for_what_was_assessed(read):
    only_dr, nothing = read("path,field,labels,assessed\nscans/a.png,standard,,dr\nscans/b.png,standard,SG,\n")
    assert (only_dr.assessed("DR"), only_dr.assessed("SG")) == (True, False)
    assert (nothing.assessed("DR"), nothing.assessed("SG")) == (False, True)


def test_normal_covers_only_what_was_assessed_when_that_is_stated(read):
    no_dr, normal = read("path,field,labels,assessed\nscans/a.png,standard,NORMAL,DR\nscans/b.png,standard,NORMAL,\n")
    assert (no_dr.assessed("DR"), no_dr.assessed("SG"), normal.assessed("SG")) == (True, False, True)


def test_a_scan_listed_beside_photos_is_a_negative_for_every_other_class(read):
    _, scan = read("path,field,labels,assessed\nscans/a.png,standard,,DR\nscans/b.png,oct,MH,\n")
    assert scan.assessed("AMD")


@pytest.mark.parametrize(
    ("detail", "form"),
    [
        *((words, "dry") for words in ("dry", "non-neovascular", "nonexudative", "drusen; no CNV")),
        *((words, "wet") for words in ("neovascular", "exudative", "drusen and CNV")),
    ],
)
def test_the_detail_tells_wet_from_dry_on_scans_and_photos(read, detail, form):
    scan, photo = read(f"path,field,label,detail\nscans/a.png,,AMD,{detail}\nscans/b.png,standard,AMD,{detail}\n")
    assert scan.qualifier("AMD") == form
    assert photo.labels == scan.seen_as("fundus").labels == (("AMD",) if form == "wet" else ("OTHER",))


def test_landmarks_with_a_decimal_comma(read):
    header = "path;labels;disc_x;disc_y;disc_mask\n"
    (example,) = read(header + "scans/a.png;DR;458,3;607;Scans\\b.PNG\n")
    assert (example.modality, example.point("disc"), example.point("fovea")) == ("fundus", (458.3, 607), None)
    assert example.mask("disc_mask").is_file()
    with pytest.raises(ToolError, match="row 2: disc_x is '1,234'"):
        read(header + "scans/a.png;DR;1,234;607;\n")


def test_the_gate_settles_the_kind_of_picture_only_where_the_manifest_is_silent(read):
    silent, stated = read("path,field,label\nscans/a.png,,CRVO\nscans/b.png,oct,CRVO\n")
    assert (silent.seen_as("fundus").labels, stated.seen_as("fundus").labels) == (("CRVO",), ("RVO",))


def test_splits_are_drawn_by_patient_and_survive_new_rows(read, tmp_path):
    for number in range(2000):
        (tmp_path / f"{number}.png").touch()
    rows = [f"{number}.png,p{number // 2},,DR\n" for number in range(2000)]
    header = "path,patient,split,label\n"
    everyone = read(header + "scans/a.png,p7,external,DR\n" + "".join(rows))
    splits = dict(pairs := {(example.patient, example.split) for example in everyone})
    assert len(pairs) == 1000
    assert splits["p7"] == "external"
    assert [Counter(splits.values())[split] / 1000 for split in ("train", "val", "test")] == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.05
    )
    assert all(splits[example.patient] == example.split for example in read(header + "".join(rows[:99:-1])))


def test_images_without_an_id_are_not_one_patient(read):
    assert len({example.patient for example in read("path,patient,label\nscans/a.png,N/A,DR\nscans/b.png,N/A,DR")}) == 2


def test_a_folder_per_class(tmp_path):
    for name in ("Normal/a.png", "Normal/Thumbs.db", "Normal/.DS_Store", "Testing/macular_hole/P9/b", "readme.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    normal, hole = read_manifest(tmp_path)
    assert (normal.labels, hole.labels, hole.patient, hole.split) == (("NORMAL",), ("MH",), "p9", "test")
    (tmp_path / "Normal").rename(tmp_path / "batch 1")
    with pytest.raises(ToolError, match="the folder 'batch 1' is not a disease"):
        read_manifest(tmp_path)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from("ab,;\"'\t=é眼 \n")), st.sampled_from(",;\t"))
def test_free_text_survives_any_spreadsheets_quoting(read, note, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["note", "path", "label"], [note, "scans/a.png", "DR;MH"]])
    (example,) = read(text.getvalue())
    assert (example.labels, example.columns["note"]) == (("DR", "MH"), note.strip())


def test_the_research_manifests(data):
    scans, photos = (read_manifest(data / kind / "manifest.csv") for kind in ("oct", "fundus"))
    assert {example.modality for example in scans} == {"oct"}
    assert {example.modality for example in photos} == {"fundus", "uwf"}
