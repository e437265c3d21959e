"""Patients read from paths. A layout gives the path of picture k of patient p, in class c."""

import hashlib
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

import automed
from automed.cohort.duplicates import SimilarPairs
from automed.cohort.grouping import group
from automed.ingest.manifest import Manifest, Sample, is_known
from automed.ingest.patients import with_inferred_patients, with_patients
from automed.ingest.plan import Purpose
from automed.recipe.data import Data
from automed.recipe.layering import parse_assignments
from scans import kinds, write_scans

SIDES = ("left", "right")
SURNAMES = ["Abe", "Bo", "Cruz", "Diaz", "Eze", "Fox", "Gill", "Ho", "Ito", "Jung", "Kim", "Li"]


def hashed(*words):
    return hashlib.md5(str(words).encode()).hexdigest()


def infer(layout, *, patients=12, alike=False):
    """The true patients, and the data set. With `alike`, a picture is nearest to its patient's."""
    truth, samples = np.repeat(np.arange(patients), 2), []
    for row, patient in enumerate(truth.tolist()):
        label = ("clear", "sick")[patient % 2]
        path = layout(label, patient, row % 2)
        label = next((each for each in ("clear", "sick") if f"{each}/" in path), label)
        part = next((each for each in ("train", "test") if f"{each}/" in path), None)
        samples.append(Sample(path, Path(path), label, part=part))
    rows = np.arange(len(truth))
    nearest = np.column_stack([rows, rows ^ 1 if alike else (rows + 8) % len(rows)])
    return truth.tolist(), *with_inferred_patients(Manifest(tuple(samples)), nearest)


def assert_found(truth, dataset, pattern):
    found = [sample.patient for sample in dataset.samples]
    assert None not in found
    assert len(set(found)) == len(set(truth)) == len(set(zip(found, truth, strict=True)))
    bare = [Sample(sample.path, sample.file, sample.label) for sample in dataset.samples]
    again = with_patients(Manifest(bare, data=Data(patient_pattern=pattern)), Purpose())
    assert [s.patient for s in again.samples] == found


@pytest.mark.parametrize(
    "layout",
    [
        lambda c, p, k: f"{c}/patient{p:03}/study1/view{k}.png",
        lambda c, p, k: f"{c}/person{p}_virus_{2 * p + k}.jpeg",
        lambda c, p, k: f"{c}/scan{k}_Subject-{p}.png",
        lambda c, p, k: f"{c}/patient_{hashed(p)[:12]}_{k}.png",
        lambda c, p, k: f"patients2020/patient_data1/{c}/pat{p}_{k}.png",
        lambda c, p, k: f"sub-{SURNAMES[p]}/ses-{k}/anat/sub-{SURNAMES[p]}_T1w.nii.gz",
        lambda c, p, k: f"{c}/t{k + 1}/sub-{p:02}.nii",
        lambda c, p, k: f"{c}/A{p}/{k}.png",
        lambda c, p, k: f"{c}/{SURNAMES[p]}/{k}.png",
        lambda c, p, k: f"{c}/SOB/adenosis/SOB_B_14-{p}AB/{(40, 100)[k]}X/1.png",
        lambda c, p, k: f"eyes/{p}_{SIDES[k]}.jpeg",
        lambda c, p, k: f"eyes/{hashed(p)}_{('OD', 'OS')[k]}.jpeg",
        lambda c, p, k: f"eyes/{SIDES[k]}_{p}.jpeg",
        lambda c, p, k: f"{c}/{SIDES[k]}/{p}.jpeg",
        lambda c, p, k: f"{c}/{p}_{'LR'[k]}_CC.png",
        lambda c, p, k: f"{('clear', 'sick')[k]}/900{p}{'LR'[k]}.png",
        lambda c, p, k: f"{c}/{SURNAMES[p]}_jpg.rf.{hashed(p, k)}.jpg",
        lambda c, p, k: f"{c}/person{p}_{k}.png" if p % 2 else f"{c}/{p}_{SIDES[k]}.png",
        # Each class, or each part, counts from the start.
        lambda c, p, k: f"{c}/patient{p // 2}/{k}.png",
        lambda c, p, k: f"{c}/{p // 2}/{k}.png",
        lambda c, p, k: f"{('train', 'test')[p > 7]}/{c}/patient{p % 8}_{k}.png",
        lambda c, p, k: f"{('train', 'test')[p > 7]}/{c}/patient{p % 8 // 2}_{k}.png",
        # One patient is in both classes, or in both parts.
        lambda c, p, k: f"{('clear', 'sick')[k]}/patient{p}_slice{k}.png",
        lambda c, p, k: f"{('train', 'test')[k]}/{c}/patient{p}_{k}.png",
    ],
)
def test_words_folders_twins_and_augmented_copies_need_no_likeness(layout):
    assert_found(*infer(layout))


@pytest.mark.parametrize(
    "layout",
    [
        lambda c, p, k: f"{c}/{p} ({k}).jpg",
        lambda c, p, k: f"{c}/{p // 2}_{k}.jpg",
        lambda c, p, k: f"{c}/2020_{p:03}_{k}.png",
        lambda c, p, k: f"{c}/IMG_{p}{('', '_flipped')[k]}.png",
        lambda c, p, k: f"{c}/{'abcdef'[p % 6]}{'uvwxyz'[p // 6]}.mp4_frame{k}.jpg",
        lambda c, p, k: f"{c}/slice{k}_of_{p}.png",
    ],
)
def test_any_other_part_of_a_name_is_a_patient_only_if_similar_images_share_it(layout):
    truth, dataset, pattern = infer(layout, patients=30, alike=True)
    assert_found(truth, dataset, pattern)
    assert not any(map(is_known, dataset.samples))  # it may be a clip, so likeness still counts
    assert infer(layout, patients=30)[2] is None


@pytest.mark.parametrize(
    "layout",
    [
        lambda c, p, k: f"{c}/{c} ({2 * p + k}).png",
        lambda c, p, k: f"{c}/patch{2 * p + k}.png",
        lambda c, p, k: f"images_part_{p // 4}/{hashed(p, k)}.png",
        lambda c, p, k: f"{c}/{(40, 100, 200, 400)[p // 2 % 4]}X/{2 * p + k}.png",
        lambda c, p, k: f"{c}/{SURNAMES[p % 6]}/{2 * p + k}.png",
        lambda c, p, k: f"patient_01_data/{c}/{2 * p + k}.png",
    ],
)
def test_names_that_hold_no_patient_give_none(layout):
    assert infer(layout, patients=30, alike=True)[2] is None


def test_paths_without_the_patient_stay_unknown():
    _, dataset, _ = infer(lambda c, p, k: f"{c}/{'person' * (p % 2)}{p}{'_' * (p % 2)}{k}.png")
    assert [s.patient is None for s in dataset.samples] == [True, True, False, False] * 6


def test_the_reported_rule_can_be_pasted_or_overruled(tmp_path):
    write_scans(tmp_path, (24, 24), slices=2)
    audit = automed.audit(tmp_path)
    message = next(each.message for each in audit.findings if each.kind == "inferred_patients")
    setting = f"data.patient_pattern='{audit.results['patient_pattern']}'"
    settings = parse_assignments(shlex.split(setting))
    assert tomllib.loads(setting)["data"]["patient_pattern"] == settings["data.patient_pattern"]
    assert "case" not in message
    assert audit.patients == automed.audit(tmp_path, set=settings).patients == 24
    overruled = automed.audit(tmp_path, set={"data.patient_pattern": "none"})
    assert (overruled.patients, "look_alikes" in kinds(overruled)) == (0, True)


def test_an_inferred_rule_is_printed_in_words_with_an_example(tmp_path):
    write_scans(tmp_path, (24, 24), slices=2)
    audit = automed.audit(tmp_path)
    printed = "\n".join([*audit.notes, *(each.message for each in audit.findings)])
    assert audit.patient_pattern not in printed
    [(patient, path)] = re.findall(r'24 from their paths, such as "(.+)" in (.+)\.', printed)
    assert patient in path
    assert (tmp_path / path).is_file()


def test_a_measurement_for_each_patient_stops_neither_folders_nor_look_alikes():
    samples = [Sample(f"A{n // 2}/{n}.png", Path(), f"{n // 2}.5") for n in range(60)]
    pairs = np.arange(60).reshape(30, 2)
    dataset, _ = with_inferred_patients(Manifest(tuple(samples)), pairs[:0])
    groups = group(samples, SimilarPairs(pairs[:0], pairs, pairs), look_alikes=True)
    assert len({sample.patient for sample in dataset.samples}) == len(set(groups)) == 30


@pytest.mark.parametrize(("links", "faint", "groups"), [(1, 0, 1), (1, 1, 2), (4, 4, 2), (5, 5, 1)])
def test_two_stacks_join_by_one_clear_likeness_or_by_many_faint_ones(links, faint, groups):
    samples = [Sample(f"{n}.png", Path(), "normal") for n in range(1000)]
    within = [(n, n + 1) for n in range(19) if n != 9]
    pairs = np.array(within + [(n, n + 10) for n in range(links)])
    found = group(samples, SimilarPairs(pairs[:0], pairs, pairs, faint=faint), look_alikes=True)
    assert len(set(found[:20])) == groups


def test_many_numbered_class_folders_are_not_patients_too():
    samples = [Sample(f"{n % 25}/u{n}x.png", Path(), str(n % 25)) for n in range(150)]
    assert with_inferred_patients(Manifest(tuple(samples)), np.zeros((0, 2), int))[1] is None
