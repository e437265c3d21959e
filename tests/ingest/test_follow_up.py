"""Times and events, as people type them."""

import pytest

from automed import AutomedError
from automed.ingest import make_manifest
from automed.ingest.validate import with_task
from automed.recipe.data import Data
from layouts import advised, choices

PLAIN = ["event at 30", "censored at 400", "event at 75", "censored at 12"]
DAYS = [f"{each} days" for each in PLAIN]
TIMES, EVENTS = "30 400 75 12", "1 0 1 0"
STARTS = "2020-01-01 2020-01-01 2020-02-20 2021-03-02"
ENDS = "2020-01-31 2021-02-04 2020-05-05 2021-03-14"
TCGA = {
    "vital_status": "Dead Alive Dead Alive",
    "days_to_death": "30 -- 75 --",
    "days_to_last_follow_up": "-- 400 60 12",
}


@pytest.fixture
def read(study):
    """Each column's cells are parted by spaces. "~" is a space within one, and "_" a blank."""

    def read_table(columns, **settings):
        images = [f"scan{n}.png" for n in range(4)]
        rows = zip(images, *(cells.split() for cells in columns.values()), strict=True)
        lines = [";".join(row).replace("~", " ").replace("_", "") for row in rows]
        folder = study(images, labels=[";".join(["path", *columns]), *lines])
        manifest = make_manifest(Data(source=folder, **settings))
        return with_task(manifest, manifest.data)[0]

    return read_table


def labels(manifest):
    return [sample.label for sample in manifest.samples]


@pytest.mark.parametrize(
    "events",
    [
        {"event": EVENTS},
        {"Event": "1.0 0.0 1.0 0.0"},
        {"status": "Dead alive DECEASED Living"},
        {"OS_STATUS": "1:DECEASED 0:LIVING 1:DECEASED 0:LIVING"},
        {"deadstatus.event": "TRUE FALSE true false"},
        {"relapse": "Yes no Y N"},
        {"outcome": "died lost~to~follow-up died censored"},
        {"recurrence": "recurrence no~recurrence recurred disease-free"},
        {"censored": "0 1 0 1"},
        {"alive": "no yes no yes"},
    ],
    ids=str,
)
def test_a_time_beside_an_event_needs_no_setting(read, events):
    manifest = read({"time": TIMES, "stage": "I II I II"} | events)
    assert labels(manifest) == PLAIN
    assert set(manifest.samples[0].columns) == {"stage"}
    assert manifest.guessed["event_column"].value == next(iter(events))


@pytest.mark.parametrize(
    "columns",
    [
        {"Survival (days)": TIMES, "dead": EVENTS},
        {
            "os_days": TIMES,
            "os_event": EVENTS,
            "ER status": "1 1 0 0",
            "age (years)": "50 61 72 43",
        },
        {"follow-up": "30d 400~days 75~d 12~days", "event": EVENTS},
        {"diagnosis date": STARTS, "last follow-up": ENDS, "death": EVENTS},
        {
            "Date of surgery": "1.1.2020 1.1.2020 20.2.2020 2.3.2021",
            "Date of death": "31.1.2020 _ 5.5.2020 NA",
            "Last seen": "15.1.2020 4.2.2021 _ 14.3.2021",
            "Date of birth": "1.1.1950 1.1.1951 1.1.1952 1.1.1953",
        },
        {
            "scan_date": "1/1/20 1/1/20 2/20/20 3/2/21",
            "end_date": "1/31/20 2/4/21 5/5/20 3/14/21",
            "event": EVENTS,
        },
        TCGA,
        {
            "entry": "31/12/75 28/01/76 20/02/76 02/03/77",
            "last seen": "30/01/76 03/03/77 05/05/76 14/03/77",
            "event": EVENTS,
        },
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_units_and_dates_give_days(read, columns):
    manifest = read(columns)
    assert labels(manifest) == DAYS
    assert not any("dat" in name and "birth" not in name for name in manifest.samples[0].columns)


@pytest.mark.parametrize("named", ["time", "event"])
def test_naming_either_half_gives_both_unless_the_task_is_named_too(read, named):
    columns = {"label": "a b a b", "time": TIMES, "event": EVENTS}
    assert labels(read(columns, label_column=named)) == PLAIN
    assert labels(read(columns, label_column=named, task="classes")) == columns[named].split()


def test_a_column_of_labels_wins_and_the_way_to_survival_is_given(read):
    columns = {"label": "a b a b", "time": TIMES, "event": EVENTS}
    manifest = read(columns)
    assert labels(manifest) == list("abab")
    assert 'data.label_column = "time" and data.event_column = "event"' in " ".join(manifest.notes)
    assert labels(read(columns, task="survival")) == PLAIN


def test_several_outcomes_are_not_guessed_among(read):
    columns = {"pfs_time": "1 2 3 4", "pfs_event": "0 1 0 1", "os_time": TIMES, "os_event": EVENTS}
    with pytest.raises(AutomedError, match=r'"os_time" and data\.event_column = "os_event"'):
        read(columns)
    assert labels(read(columns, label_column="os_time")) == PLAIN


@pytest.mark.parametrize(
    ("events", "meanings"),
    [
        ({"status": "2 1 2 1"}, {"2": "event", "*": "censored"}),
        ({"status": "1 0 1 2"}, {"1": "event", "*": "censored"}),
        ({"cens": EVENTS}, {"1": "event", "0": "censored"}),
        ({"patient survived": "0 1 0 1"}, {"0": "event", "1": "censored"}),
        (
            {"event": "positive negative positive negative"},
            {"positive": "event", "*": "censored"},
        ),
    ],
)
def test_events_of_doubtful_meaning_are_refused_until_it_is_given(read, events, meanings):
    with pytest.raises(AutomedError, match="unclear whether"):
        read({"time": TIMES} | events)
    assert labels(read({"time": TIMES} | events, labels=meanings)) == PLAIN


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": "30 _ 75 12", "event": EVENTS}, "row 3 has nothing.*last contact"),
        ({"time": TIMES, "event": "1 0 NA 0"}, 'row 4 has nothing in the column "event"'),
        ({"time": "30 -4 75 12", "event": EVENTS}, '"-4" for scan1.png'),
        ({"start": ENDS, "last seen": STARTS, "event": EVENTS}, "before its start"),
        ({"start": "1/2/20 " * 4, "last seen": "3/4/20 " * 4, "event": EVENTS}, "day or the month"),
        ({"start": STARTS, "last seen": "30/4/21 " * 4, "event": EVENTS}, "swapped"),
        (
            {"start": "21-01-13 " * 4, "last seen": "21-06-20 " * 4, "event": EVENTS},
            "the year comes",
        ),
        ({"time": "30~months 400 75 12", "event": EVENTS}, "scan1.png has no unit"),
        (TCGA | {"days_to_death": "30 _ _ _"}, 'blank in 1 row where "vital_status"'),
        ({"follow up days": TIMES, "days to death": "30 _ unknown _"}, "row 4 has nothing"),
    ],
)
def test_what_cannot_be_read_is_named(read, columns, cause):
    with pytest.raises(AutomedError, match=cause):
        read(columns)


def test_rows_that_are_dropped_or_not_chosen_need_not_be_readable(read):
    columns = {"time": "30 400 _ 12", "event": EVENTS, "arm": "a a b a"}
    for settings in ({"labels": {"": False}}, {"where": {"arm": "a"}}):
        assert labels(read(columns, **settings)) == [*PLAIN[:2], PLAIN[3]]


def test_a_plus_marks_a_censored_time_but_a_few_are_grades(read):
    columns = {"label": "30 400+ 75 12+"}
    assert labels(read(columns, task="survival")) == PLAIN
    assert labels(read(columns)) == columns["label"].split()
    with pytest.raises(AutomedError, match=r"data\.event_column"):
        read({"label": TIMES}, task="survival")


def test_the_event_cannot_be_a_variable(read):
    with pytest.raises(AutomedError, match="a part of the label"):
        read({"time": TIMES, "event": EVENTS}, event_column="event", variables=["event"])
    for name in ("vital_status", "days_to_death"):
        with pytest.raises(AutomedError, match="a part of the label"):
            read(TCGA | {"days_to_last_follow_up": TIMES}, variables=[name])


def test_naming_the_flag_of_an_event_takes_its_time_too(read):
    assert labels(read(TCGA, label_column="vital_status")) == DAYS


def test_settings_of_classes_and_vague_headings_give_no_time_to_an_event(read):
    columns = {"follow up": TIMES, "recurrence": EVENTS}
    names = {"1": "recurrence", "0": "stable"}
    assert labels(read(columns, label_column="recurrence", labels=names))[1] == "stable"
    assert labels(read(columns, label_column="recurrence", positive="1")) == EVENTS.split()
    with pytest.raises(AutomedError, match=r"data\.label_column"):
        read({"weeks": TIMES, "status": EVENTS})


@pytest.mark.parametrize("time", ["time", "follow-up"])
def test_a_strange_word_among_events_is_asked_about_and_each_answer_works(read, time):
    columns = {time: TIMES, "status": "dead alive dead transferred"}
    with pytest.raises(AutomedError, match='row 5: it is unclear whether "transferred"') as error:
        read(columns)
    censored, event, task, column = choices(str(error.value))
    assert labels(read(columns, **censored)) == PLAIN
    assert labels(read(columns, **event)) == [*PLAIN[:3], "event at 12"]
    assert labels(read(columns, **task, **column)) == columns["status"].split()


def test_a_status_of_other_words_stays_classes(read):
    columns = {"time": TIMES, "status": "benign dead benign dead"}
    assert labels(read(columns, label_column="status")) == columns["status"].split()


def test_an_unknown_status_is_quoted_and_can_be_dropped(read):
    columns = {"time": TIMES, "status": "dead alive dead unknown"}
    with pytest.raises(AutomedError, match='"status" but "unknown"') as error:
        read(columns)
    assert labels(read(columns, **advised(str(error.value)))) == PLAIN[:3]
