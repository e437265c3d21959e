"""Studies drawn from independent choices, each with the truth that was planted in it."""

import csv
import gzip
import io
import random
from dataclasses import dataclass, field

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from automed.errors import AutomedError
from automed.ingest import make_manifest
from automed.recipe.data import Data
from hospital import write_slice

CHOICES = {
    "wrapper": ["", "archive/", "Study 2020/data/"],
    "top": ["", "images/", "{label}/", "{part}/", "{part}/{label}/", "{site}/"],
    "id_in": ["folder", "folder", "start", "middle", "header", "table"],
    "id_form": ["P{:03}", "{}", "{:04}", "Patient_{}", "sub-{:02}", "long"],
    "retyped": [False, False, True],
    "visits": [None, None, "visit{v}", "s{study}", "{date}"],
    "views": [False, False, True],
    "rows": ["none", "image", "image", "patient", "patient", "visit"],
    "tables": ["one", "one", "and patients", "a part each", "a site each"],
    "form": ["csv", "semicolons", "tsv", "gz", "xlsx", "parquet", "titled"],
    "listed": ["all", "all", "some", "more"],
    "label_heading": ["label", "Diagnosis", "class", "verdict"],
    "patient_heading": ["patient", "Patient ID", "subject_id", "record_id"],
    "cell": ["path", "name", "stem", "elsewhere"],
    "masks": [None, None, "suffix", "folder"],
    "strays": [False, True],
}
_PATIENTS = 12


@dataclass
class Drawn:
    choices: dict
    labels: dict = field(default_factory=dict)
    """Of the images that have one."""
    by_folders: dict | None = None
    """Of all the images, if they lie in class folders."""
    patients: dict = field(default_factory=dict)
    """Of the images whose patient a table or a header names."""
    masks: dict = field(default_factory=dict)
    parts: dict = field(default_factory=dict)


def draw_study(root, seed):
    rng = random.Random(seed)
    choices = _consistent({name: rng.choice(each) for name, each in CHOICES.items()})
    drawn, images = Drawn(choices), list(_images(choices, rng))
    for image in images:
        file, path = root / image["path"], image["path"]
        if choices["id_in"] == "header":
            tags = {"PatientID": image["id"], "Modality": "DX", "StudyDate": image["date"]}
            uids = {
                "StudyInstanceUID": f"1.{image['study']}",
                "SeriesInstanceUID": f"2.{image['n']}",
            }
            write_slice(
                file, np.ones((2, 2), "i2"), AccessionNumber=str(image["study"]), **tags, **uids
            )
        else:
            _write(file, path.encode())
        if choices["masks"]:
            folder, _, name = path.rpartition("/")
            mask = (
                f"masks/{name}"
                if choices["masks"] == "folder"
                else name.replace(".png", "_mask.png")
            )
            _write(root / folder / mask, b"mask")
            drawn.masks[path] = (root / folder / mask,)
    if choices["strays"]:
        for name in ("README.txt", ".DS_Store", "docs/protocol.pdf", "docs/codes.csv"):
            _write(root / choices["wrapper"] / name, b"code,meaning\nx,unknown\ny,other\n")
    if "{label}" in choices["top"]:
        drawn.by_folders = {each["path"]: each["label"] for each in images}
    if choices["listed"] == "some":
        images = [each for each in images if each["visit"] == 1 and each["number"] != 3]
    _write_tables(root / choices["wrapper"], choices, images)
    drawn.labels = {each["path"]: each["label"] for each in images}
    names_patients = choices["rows"] != "none" and choices["patient_heading"] != "record_id"
    if names_patients or choices["id_in"] == "header":
        drawn.patients = {each["path"]: each["person"] for each in images}
    if "{part}" in choices["top"] or choices["tables"] == "a part each":
        drawn.parts = {each["path"]: each["part"] for each in images}
    return drawn


def outcome(root, seed):
    """ "right", "refused", or else what was misread."""
    drawn = draw_study(root, seed)
    try:
        dataset = make_manifest(Data(source=root))
    except AutomedError:
        return "refused"
    samples = {sample.path: sample for sample in dataset.samples}
    if any(each.blocks for each in dataset.findings) or not all(
        s.file.exists() for s in samples.values()
    ):
        return "refused"
    if {path: sample.label for path, sample in samples.items()} not in (
        drawn.labels,
        drawn.by_folders,
    ):
        return f"other labels: {drawn.choices}"
    pairs = {(person, samples[path].patient) for path, person in drawn.patients.items()}
    if not len(pairs) == len(dict(pairs)) == len({name for _, name in pairs} - {None}):
        return f"other patients: {drawn.choices}"
    if any(sample.masks != drawn.masks.get(path, ()) for path, sample in samples.items()):
        return f"other masks: {drawn.choices}"
    if any(samples[path].part != drawn.parts.get(path) for path in drawn.labels):
        return f"other parts: {drawn.choices}"
    return "right"


def _consistent(choices):
    """Without the pairs of choices under which no reading could find the truth."""
    if choices["rows"] == "none":
        top = choices["top"] if "{label}" in choices["top"] else "{label}/"
        choices |= {"top": top, "tables": "one", "listed": "all"}
    if choices["id_in"] == "header":
        choices |= {"masks": None, "top": choices["top"].replace("{site}", "scans")}
    if choices["id_in"] == "table" and choices["rows"] != "none":
        choices |= {"rows": "image"}
    if choices["rows"] == "visit" and not choices["visits"]:
        choices |= {"visits": "visit{v}"}
    if choices["tables"] == "a site each" and "{site}" not in choices["top"]:
        choices |= {"tables": "one"}
    if choices["rows"] == "patient" and choices["listed"] == "some":
        choices |= {"visits": None}
    if choices["rows"] == "image" and choices["listed"] == "more":
        choices |= {"listed": "all"}
    return choices


def _images(choices, rng):
    labels = [("benign", "malignant")[n % 2] for n in range(_PATIENTS)]
    rng.shuffle(labels)
    count = 0
    for person, label in enumerate(labels):
        # Each site counts its own patients from 1.
        number = 1 + (person % 6 if "{site}" in choices["top"] else person)
        form = choices["id_form"]
        id_ = str(5200311 + 37 * number) if form == "long" else form.format(number)
        for v in (1, 2) if choices["visits"] else (1,):
            own = rng.choice(labels) if v == 2 and choices["rows"] in ("visit", "image") else label
            facts = {
                "person": person, "number": number, "id": id_, "label": own, "visit": v,
                "part": "test" if person % 4 == 3 else "train",
                "site": ("york", "leeds")[person // 6],
                "study": 50000000 + 911 * (2 * person + v), "date": f"20{19 + v}{person + 1:02}15",
            }  # fmt: skip
            visit = (choices["visits"] or "").format(v=v, **facts)
            for k, view in enumerate(("left", "right") if choices["views"] else ("1", "2", "3")):
                count += 1
                rest = "_".join(filter(None, (visit, view)))
                name = {
                    "folder": "/".join(filter(None, (id_, visit, view))) + ".png",
                    "start": f"{id_}_{rest}.png",
                    "middle": f"scan-{id_}-{rest}.png",
                    "header": f"IM{count:04}.dcm",
                    "table": f"u{rng.getrandbits(32):08x}.png",
                }[choices["id_in"]]
                path = choices["wrapper"] + choices["top"].format(**facts) + name
                yield facts | {"path": path, "view": view, "k": k, "n": count}


def _write_tables(folder, choices, images):
    if choices["rows"] == "none":
        return
    patient, label = choices["patient_heading"], choices["label_heading"]
    if choices["listed"] == "more":
        absent = [
            each | {"id": each["id"] + "99", "study": each["study"] + 1} for each in images[:1]
        ]
        images = [*images, *absent]
    tables = {}
    for image in images:
        id_ = image["id"].lstrip("0").lower() if choices["retyped"] else image["id"]
        row = (
            {"site": image["site"]}
            if "{site}" in choices["top"] and choices["tables"] != "a site each"
            else {}
        )
        row |= {patient: id_, "age": 40 + image["person"]}
        if choices["rows"] == "visit":
            in_header = choices["id_in"] == "header"
            key = {"visit{v}": "accession" if in_header else "visit", "s{study}": "study_id"}.get(
                choices["visits"]
            )
            date = "{}-{}-{}".format(image["date"][:4], image["date"][4:6], image["date"][6:])
            row |= (
                {key: image["visit" if key == "visit" else "study"]} if key else {"exam date": date}
            )
        key = {}
        if choices["rows"] == "image":
            path = image["path"].removeprefix(choices["wrapper"])
            name = path.rpartition("/")[2]
            cells = {"path": path, "name": name, "stem": name[:-4], "elsewhere": f"D:\\old\\{path}"}
            key = {"image": cells[choices["cell"]]}
            if choices["visits"] and choices["id_in"] == "folder":
                row |= {"session": image["path"].split("/")[-2]}
        name = {"a part each": image["part"], "a site each": f"{image['site']}/sheet"}.get(
            choices["tables"], "labels"
        )
        if choices["tables"] == "and patients" and key:
            tables.setdefault("files", []).append(key | row)
            row = {}
        tables.setdefault(name, []).append(key | row | {label: image["label"]})
    for name, rows in tables.items():
        distinct = list(dict.fromkeys(tuple(map(str, row.values())) for row in rows))
        _write_table(folder / name, choices["form"], list(rows[0]), distinct)


def _write_table(file, form, header, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in (header, *rows):
            book.active.append([int(c) if c.isdecimal() and c[0] != "0" else c for c in row])
        book.save(file.with_suffix(".xlsx"))
    elif form == "parquet":
        pq.write_table(
            pa.table(list(map(list, zip(*rows, strict=True))), header), file.with_suffix(".parquet")
        )
    else:
        writer = csv.writer(
            text := io.StringIO(), delimiter={"semicolons": ";", "tsv": "\t"}.get(form, ",")
        )
        writer.writerows([*[["Our cohort"], []] * (form == "titled"), header, *rows])
        content = text.getvalue().encode("utf-8-sig")
        suffix = {"tsv": ".tsv", "gz": ".csv.gz"}.get(form, ".csv")
        _write(file.with_suffix(suffix), gzip.compress(content) if form == "gz" else content)


def _write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
