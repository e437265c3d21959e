from collections import Counter

from drawn_studies import outcome


def test_a_drawn_study_gives_its_planted_truth_or_a_refusal(tmp_path):
    outcomes = Counter(outcome(tmp_path / str(seed), seed) for seed in range(100))
    assert outcomes.keys() <= {"right", "refused"}
    assert outcomes["right"] >= 80
