from collections import Counter

from drawn_studies import outcome


def test_a_drawn_study_gives_its_planted_truth_or_a_refusal(tmp_path):
    outcomes = Counter(outcome(tmp_path / str(seed), seed) for seed in range(100))
    assert outcomes.keys() <= {"right", "refused"}
    assert outcomes["right"] >= 80


def test_sites_are_no_classes_where_one_sites_sheet_holds_a_single_class(tmp_path):
    assert outcome(tmp_path, 101165) == "refused"


def test_sites_are_no_classes_where_each_site_has_one_class(tmp_path):
    assert outcome(tmp_path, 201032) == "right"
