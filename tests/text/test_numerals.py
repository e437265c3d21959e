import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automed.text.numerals import Notation, Unreadable
from automed.text.units import split_heading


def read(*cells):
    return list(map(Notation.of(cells).read, cells))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (("1.5", " 2 ", "−3", "1e3", ".5"), [1.5, 2, -3, 1000, 0.5]),
        (("1,5", "2", "1,234"), [1.5, 2, 1.234]),
        (("0,123",), [0.123]),
        (("1,234.5", "2,000"), [1234.5, 2000]),
        (("1.234,5", "1 234,5", "1'234,5"), [1234.5] * 3),
        (("045Y", "50", "61 y"), [45, 50, 61]),
        (("1,5", "2.5", "1.234.567"), [1.5, 2.5, 1234567]),
        (("<3", "> 100", "<0.01", "≤3", ">=5.0", "<3.0"), [2.5, 100.5, 0.005, 3, 5, 2.5]),
        (("30 mm", "4.1 cm", "12mm", "1 inch", "2 MM"), [30, 41, 12, 25.4, 2]),
        (("5 mg/L", "7 mg/l", "<0,3 mg/dL", "900 µg/L"), [5, 7, 2.5, 0.9]),
        (("2 cc", "3 mL", "500 mm³"), [2, 3, 0.5]),
        (("2 years", "003Y", "018M"), [2, 3, 1.5]),
        (("003D", "010D", "012M"), [3, 10, 365.25]),
        (("8 years", "9 y", "120M"), [8, 9, 10]),
        (("370 MBq", "250 Mbq", "280000 kBq", "0.37 GBq"), [370, 250, 280, 370]),
        (("5 kPa", "7 KPA", "0.012 MPa", "2000 mPa"), [5, 7, 12, 0.002]),
        (("2 mIU/L", "3 mU/l", "4 µIU/mL"), [2, 3, 4]),
        (("5 mmol/L", "6 MMOL/L", "7 mM", "1E3 µM"), [5, 6, 7, 1]),
        (("1 kg", "2 kg", "100 lbs"), [1, 2, 45.359237]),
        (("45%", "7,5 %", "60"), [45, 7.5, 60]),
        (("5 x10^9/L", "7 x10^9/l"), [5, 7]),
    ],
)
def test_numbers_are_read_as_people_type_them(cells, numbers):
    assert read(*cells) == numbers


def test_gaps_are_not_numbers():
    assert all(
        map(
            math.isnan,
            read("", "NA", "n/a", "?", "-", "Unknown", "not available", "#N/A", "not measured"),
        )
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("1", "old"), "is no number"),
        (("1", "2", "4b"), "is no number"),
        (("3 12",), "is no number"),
        (("1.2.3",), "is no number"),
        (("950", "1,200"), "may have a decimal comma"),
        (("1,5", "2.5", "1,200"), "may have a decimal comma"),
        (("950", "3.497"), "may have a decimal point"),
        (("1,5", "1.200"), "may have a decimal point"),
        (("5 mg/dL", "6 mg/dL", "1 mmol/L"), "cannot be converted to mg/dl"),
        (("5 kBq", "6 kBq", "1 mbq"), "cannot be converted to kbq"),
        (("5 kV", "6 kV", "6 MV"), "cannot be converted"),
        (("5 min", "12 min", "30 m"), "cannot be converted to min"),
        (("37 °C", "38 °C", "99 °F"), "cannot be converted"),
        (("30", "40", "4 cm"), "has a unit, but none is known"),
        (("30 mm", "4 cm", "5"), "has no unit"),
        (("45%", "50%", "0.45"), "has no unit"),
        (("1", "1e39"), "too large"),
        (("1", "1e999999999"), "too large"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause(cells, message):
    with pytest.raises(Unreadable, match=message):
        read(*cells)


@pytest.mark.parametrize(
    ("heading", "parts"),
    [
        ("size (mm)", ("size", "mm")),
        ("CRP [mg/L]", ("CRP", "mg/l")),
        ("age_years", ("age", "years")),
        ("Weight in kg", ("Weight", "kg")),
        ("dose_MBq", ("dose", "MBq")),
        *((each, (each, None)) for each in ("resting_hr", "volume_gm", "left_foot")),
        *((each, (each, None)) for each in ("sex (m/f)", "stage_m", "pressure_min", "mm")),
    ],
)
def test_a_heading_may_end_in_a_unit(heading, parts):
    assert split_heading(heading) == parts


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(-(10**7), 10**7), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_any_style_of_writing_gives_the_same_numbers(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert read(*cells) == [each / 100 for each in cents]
