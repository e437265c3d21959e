"""Hospitals: their spellings, and the ids that each gives its own patients."""

import numpy as np
import pyarrow.parquet as pq

import automed
from automed.cohort.duplicates import SimilarPairs
from automed.cohort.grouping import group
from automed.ingest import find_unlabelled
from layouts import ab, labels, patients, read
from scans import TINY, write_scans

SIX = range(6)
TRUTH = {f"{site}/{n}/x.png": ab(n + k) for k, site in enumerate(("leeds", "york")) for n in SIX}


def sheet_of(site):
    return ["patient,label", *(f"{p.split('/')[1]},{n}" for p, n in TRUTH.items() if site in p)]


def sites(dataset):
    return [sample.columns[dataset.site_column] for sample in dataset.samples]


def test_equal_ids_at_two_sites_are_two_patients(study):
    rows = [",".join([*path.title().split("/")[:2], label]) for path, label in TRUTH.items()]
    dataset = read(study(TRUTH, t=["Centre,patient,label", *rows]))
    assert (labels(dataset), patients(dataset)) == (TRUTH, 12)


def test_each_sites_table_numbers_its_own_patients(study):
    root = study(TRUTH, **{f"{site}/sheet.csv": sheet_of(site) for site in ("leeds", "york")})
    for source in (root, (root / "york", root / "leeds")):
        dataset = read(source)
        assert (labels(dataset), patients(dataset)) == (TRUTH, 12)
        assert sites(dataset) == ["leeds"] * 6 + ["york"] * 6
    assert patients(read(root, site_column="none")) == 6
    assert patients(find_unlabelled([root / "york/sheet.csv", root / "leeds/sheet.csv"])) == 12


def test_tables_that_are_named_for_their_sites_keep_to_those_folders(study):
    dataset = read(study(TRUTH, leeds=sheet_of("leeds"), york=sheet_of("york")))
    assert (labels(dataset), patients(dataset)) == (TRUTH, 12)


def test_the_sites_of_lesions_are_no_hospitals(study):
    rows = [f"{n}.png,P{n // 2},{('back', 'left arm')[n % 2]},{ab(n)}" for n in SIX]
    dataset = read(study([f"{n}.png" for n in SIX], t=["path,patient,site,label", *rows]))
    assert (dataset.site_column, patients(dataset)) == (None, 3)


def test_a_site_is_held_out_however_it_is_spelt(run, tmp_path):
    files = sorted(write_scans(tmp_path / "data", (12, 12)).rglob("*.png"))
    spellings = ["York", "Leeds", "YORK", "Leeds", "york ", "N/A"]
    rows = [f"{f},{f.parent.name},{spellings[n % 6]}" for n, f in enumerate(files)]
    (table := tmp_path / "data/t.csv").write_text("\n".join(["path,label,centre", *rows]))
    result = run({"split.hold_out.site": ["york"]}, table)
    assert result.test["n"] == 12


def test_a_second_data_option_adds_a_site(cli, tmp_path):
    york, leeds = (
        write_scans(tmp_path / n, (9, 9), seed=k) for k, n in enumerate(("york", "leeds"))
    )
    words = (
        "--data",
        york,
        "--data",
        leeds,
        "--set",
        "split.test=sites",
        "--out",
        tmp_path / "run",
    )
    assert cli("run", TINY, *words).exit_code == 0
    splits = pq.read_table(tmp_path / "run/splits.parquet").to_pylist()
    assert len({(row["path"].split("/")[0], row["fold"]) for row in splits}) == 2
    assert automed.audit([york, leeds]).images == len(splits) == 36


def test_an_id_that_two_sources_spell_differently_stays_in_one_group(study):
    sheets = {
        f"{site}/t.csv": ["path,patient,label", *(f"{n}/x.png,{p}{n},{ab(n)}" for n in SIX)]
        for site, p in (("leeds", "pat "), ("york", "PAT"))
    }
    root = study(TRUTH, **sheets)
    samples = read((root / "leeds", root / "york")).samples
    none = np.zeros((0, 2), int)
    assert group(samples, SimilarPairs(none, none, none), patients=True).tolist() == [*SIX, *SIX]
