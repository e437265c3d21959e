import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automed import AutomedError
from automed.numerals import read_numbers


def read(*cells):
    return read_numbers(cells, "Age", [f"row {n}" for n in range(len(cells))])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (("1.5", " 2 ", "−3", "1e3", ".5"), [1.5, 2, -3, 1000, 0.5]),
        (("1,5", "2", "1,234"), [1.5, 2, 1.234]),
        (("0,123",), [0.123]),
        (("1,234.5", "2,000"), [1234.5, 2000]),
        (("1.234,5", "1 234,5", "1'234,5"), [1234.5] * 3),
        (("045Y", "50", "61 y"), [45, 50, 61]),
    ],
)
def test_numbers_are_read_as_people_type_them(cells, numbers):
    assert read(*cells) == numbers


def test_gaps_are_not_numbers():
    assert all(map(math.isnan, read("", "NA", "n/a", "?", "-", "Unknown", "not available", "#N/A")))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("1", "old"), '"old" for row 1 is no number'),
        (("950", "1,200"), '"1,200" for row 1 may have a decimal comma'),
        (("5 mm", "1 cm"), '"1 cm" for row 1 is not in mm'),
        (("5", "<5"), '"<5" for row 1 is no number'),
        (("1.2.3",), "is no number"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_row(cells, message):
    with pytest.raises(AutomedError, match=message):
        read(*cells)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(-(10**7), 10**7), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_any_style_of_writing_gives_the_same_numbers(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert read(*cells) == [each / 100 for each in cents]
