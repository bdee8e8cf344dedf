import shutil

import openpyxl
import pytest
from PIL import Image

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.dataset import DataError
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.data.tables import to_csv

FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title and empty rows": lambda text: "Our phantoms\n\n" + text.replace("\n", "\n,,,\n"),
    "header case and spaces": lambda text: text.replace("image,mask,label", " Image , MASK ,Label "),
    "label case": lambda text: text.replace(",cyst,", ", Cyst ,", 3),
    "backslashes": lambda text: text.replace("\nphantom", "\n.\\phantom"),
    "rows reversed": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_manifest_as_people_save_it_gives_the_same_data(form, manifest, phantoms, tmp_path):
    (tmp_path / "m.csv").write_bytes(FORMS[form](manifest.read_text()).encode())
    assert load_dataset(Source(path=str(tmp_path / "m.csv"), root=str(manifest.parent))).key == phantoms.key


def test_a_workbook_with_other_headers_gives_the_same_data(manifest, phantoms, read_csv, tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("cases")
    for row in (["File", "mask", "Diagnosis", "patient"], *(list(row.values()) for row in read_csv(manifest))):
        sheet.append(row)
    workbook.save(tmp_path / "m.xlsx")
    source = {"path": str(tmp_path), "root": str(manifest.parent)}
    assert load_dataset(Source(**source, columns={"image": "File", "label": "Diagnosis"})).key == phantoms.key
    with pytest.raises(InputError, match="Did you mean 'Diagnosis'"):
        load_dataset(Source(**source, columns={"image": "File", "label": "Diagnoses"}))


def test_data_on_s3_is_the_same_data(s3, manifest, phantoms):
    for file in manifest.parent.iterdir():
        storage.write(f"{s3}/phantoms/{file.name}", file.read_bytes())
    assert load_dataset(Source(path=f"{s3}/phantoms")).key == phantoms.key


def test_class_folders_with_busi_masks_give_the_same_data(manifest, phantoms, read_csv, tmp_path):
    for row in read_csv(manifest):
        folder = tmp_path / row["label"] / row["patient"]
        folder.mkdir(parents=True, exist_ok=True)
        name = f"скан ({row['image'][8:11]})"
        shutil.copy(manifest.parent / row["image"], folder / f"{name}.PNG")
        shutil.copy(manifest.parent / row["mask"], folder / f"{name}_mask_1.png")
        for litter in (".DS_Store", f"._{name}.PNG", "Thumbs.db"):
            (folder / litter).write_bytes(b"litter")
    assert load_dataset(Source(path=str(tmp_path))).key == phantoms.key


def test_ids_and_labels_stay_as_typed(edit_manifest):
    ids = {"subject-000": "007", "subject-001": "7"}
    data = edit_manifest(lambda row: row["patient"] in ids and row | {"patient": ids[row["patient"]], "label": "NA"})
    assert {(one.patient, one.label) for one in load_dataset(Source(**data)).samples} == {("007", "NA"), ("7", "NA")}


def test_rows_of_one_image_become_its_boxes(manifest, tmp_path):
    rows = [("phantom-000.png", "cyst", "p", 1, 2, 11, 12), ("phantom-000.png", "mass", "p", 20, 20, 60.5, 70)]
    (tmp_path / "m.csv").write_bytes(to_csv(["image", "label", "patient", "x0", "y0", "x1", "y1"], rows))
    (sample,) = load_dataset(Source(path=str(tmp_path), root=str(manifest.parent))).samples
    assert sample.marks == (((1, 2, 11, 12), "cyst"), ((20, 20, 60.5, 70), "mass"))
    assert sample.label == "mass"


def test_data_without_patients_is_refused_unless_the_user_says_so(edit_manifest):
    data = edit_manifest(lambda row: {name: row[name] for name in ("image", "label")})
    with pytest.raises(InputError, match=r"data\.patient=none"):
        load_dataset(Source(**data))
    assert not load_dataset(Source(**data, patient="none")).has_patients
    assert len({one.patient for one in load_dataset(Source(**data, patient=r"-(\d\d)")).samples}) == 6


def test_without_ids_a_redrawn_mask_keeps_the_images_identity(edit_manifest):
    def identities(mask):
        data = edit_manifest(lambda row: row["image"] == "phantom-000.png" and row | {"mask": mask})
        return [(one.patient, one.key) for one in load_dataset(Source(**data, patient="none")).samples]

    (before,), (after,) = identities("phantom-000_mask.png"), identities("phantom-001_mask.png")
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


def test_every_problem_is_found_in_one_pass_and_the_message_names_no_file(edit_manifest, tmp_path):
    Image.new("L", (10, 10)).save(tmp_path / "small.png")
    box = {"mask": "", "x0": 0, "y0": 0, "x1": 999, "y1": 9}
    faults = [{"image": "gone.png"}, {"mask": str(tmp_path / "small.png")}, box, {"label": ""}, {"patient": ""}]
    data = edit_manifest(lambda row: row | dict.fromkeys(list(box)[1:], "") | (faults.pop(0) if faults else {}))
    with pytest.raises(DataError) as caught:
        load_dataset(Source(**data))
    assert sorted(problem.row for problem in caught.value.problems) == [2, 3, 4, 5, 6]
    for cause in ("file is missing", "differ in size", "outside the image", "label cell is empty", "no patient"):
        assert cause in str(caught.value)
    assert ".png" not in str(caught.value)


def test_text_stays_text_in_a_spreadsheet():
    assert to_csv(["a", "b"], [["=1+1", -1.5]]) == b"a,b\n'=1+1,-1.5\n"


def test_busi_reads_as_it_is(real_data):
    samples = load_dataset(Source(path=str(real_data / "busi"), patient="none")).samples
    assert {one.label for one in samples if not one.marks} == {"normal"}
    assert [len(one.marks) for one in samples if one.name == "benign/benign (4).png"] == [2]
