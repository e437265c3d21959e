"""A review of a run's labels: the cases in doubt, the answers, and the corrected manifest."""

import csv
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from automed.arrays import grouped
from automed.errors import AutomedError
from automed.files.drafts import scratch_folder
from automed.ingest import find_unlabelled
from automed.ingest.label_lists import NO_LABELS
from automed.ingest.manifest import Reason
from automed.ingest.manifest_file import MANIFEST_FILE, ORIGINAL, ROOT
from automed.model.model import Model
from automed.recipe.data import Data
from automed.report.page import LABELS_FILE
from automed.serve.messages import Answer, Pictures, ReviewCase, ReviewState
from automed.serve.viewing import view_as_labelled
from automed.text.numerals import is_number
from automed.text.spreadsheets import as_csv, as_typed, kept_as_typed

ANSWERS_FILE = "review.sqlite"
_TABLE = (
    "CREATE TABLE IF NOT EXISTS answers (path TEXT NOT NULL, action TEXT NOT NULL, "
    "label TEXT NOT NULL, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)"
)


class Review:
    """The cases that a run judged, from the most doubted. Every answer is kept in its folder."""

    def __init__(self, run: Path, model: Model, images: Path | None = None) -> None:
        if not ((run / MANIFEST_FILE).is_file() and (run / LABELS_FILE).is_file()):
            raise AutomedError(
                f"A review needs a run's {MANIFEST_FILE} and {LABELS_FILE}. Serve the whole folder "
                "of a run made by version 0.3.0 or later."
            )
        self._run, self._model, self._rows = run, model, _read(run / MANIFEST_FILE)
        root = (images or run / as_typed(self._rows[0].get(ROOT, ""))).expanduser().resolve()
        for row in self._rows:
            row[ROOT] = str(root)
        self._of_case = grouped((as_typed(row["case"]), row) for row in self._rows)
        self._ranked = _read(run / LABELS_FILE)
        paths = (row["path"] for row in self._ranked)
        self.cases = [path if path in self._of_case else as_typed(path) for path in paths]

    def state(self) -> ReviewState:
        """The last decision on each case."""
        actions = {case: given[-1].action for case, given in self._answers().items()}
        return ReviewState(actions=[actions.get(case) for case in self.cases])

    def show(self, place: int) -> ReviewCase:
        """A case's label and, once it has an answer, that answer and the model's opinion."""
        case = self.cases[place]
        given = self._answers().get(case, [])
        return ReviewCase(
            path=case,
            label=self._label(case),
            answer=given[-1] if given else None,
            opinion=self._opinion(place) if given else None,
            revised=given[:1] != given[-1:],
        )

    def view(self, place: int) -> Pictures:
        """A case's images, with no sign of what the model said."""
        with scratch_folder() as folder:
            (folder / MANIFEST_FILE).write_bytes(_written(self._of_case[self.cases[place]]))
            samples = find_unlabelled([folder / MANIFEST_FILE]).samples
        return view_as_labelled(samples, self._model.preprocess)

    def answer(self, place: int, answer: Answer) -> None:
        """Store an answer. It is on the disk when this returns."""
        case, action = self.cases[place], answer.action
        label = self._checked(answer.label) if action == "change" else self._label(case)
        action = "keep" if action == "change" and label == self._label(case) else action
        with self._database() as database:
            database.execute(
                "INSERT INTO answers (path, action, label) VALUES (?, ?, ?)", (case, action, label)
            )

    def corrected_manifest(self) -> bytes:
        """The run's manifest with the answers in it, and each changed label's original."""
        answers, rows = {case: given[-1] for case, given in self._answers().items()}, []
        for row in self._rows:
            row = {ORIGINAL: ""} | row
            answer = answers.get(as_typed(row["case"]))
            if answer and answer.action == "exclude":
                row["excluded"] = Reason.REVIEWED
            elif answer and answer.action == "change":
                original = row[ORIGINAL] or row["label"]
                row["label"] = kept_as_typed(answer.label, is_id=False)
                row[ORIGINAL] = original * (as_typed(original) != answer.label)
            rows.append({name: row[name] for name in (*self._rows[0], ORIGINAL)})
        return _written(rows)

    def _label(self, case: str) -> str:
        return as_typed(self._of_case[case][0]["label"])

    def _opinion(self, place: int) -> str:
        """The call and the doubt of a model that had not learnt from the case."""
        row, target = self._ranked[place], self._model.target
        said = as_typed(row["predicted"])
        if is_number(said) and not target.classes:
            said = f"{float(said):.4g}"
        doubt = f"{float(row['disagreement']):.2f}: {target.presenter.disagreement_is}"
        call = f"The model said: {said.replace('|', ', ') or 'none'}. " * (not target.from_masks)
        return f"{call}The model's doubt is {doubt}."

    def _answers(self) -> dict[str, list[Answer]]:
        """Each case's answers, in the order given."""
        if not (self._run / ANSWERS_FILE).exists():
            return {}
        with self._database() as database:
            rows = database.execute("SELECT path, action, label FROM answers ORDER BY rowid")
            return grouped((case, Answer(action=act, label=label)) for case, act, label in rows)

    def _checked(self, label: str) -> str:
        """A new label in the study's own spelling and unit."""
        target = self._model.target
        if target.from_masks:
            raise AutomedError(
                "An outline cannot be redrawn here. Exclude the case, or correct its mask's file."
            )
        if not label.strip():
            raise AutomedError("Give the new label.")
        tidy = target.tidied([label.strip()], target.reading(Data()), ["this case"])
        [spelt], unknown = target.respelt(tidy)
        if unknown:
            raise AutomedError(f'The study has no label "{unknown[0]}".')
        return spelt or NO_LABELS

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._run / ANSWERS_FILE)) as database, database:
                database.execute(_TABLE)
                yield database
        except sqlite3.Error as error:
            raise AutomedError(
                f"The answers in {self._run / ANSWERS_FILE} cannot be read or saved: {error}."
            ) from None


def _read(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def _written(rows: Sequence[Mapping[str, str]]) -> bytes:
    return as_csv([rows[0], *(row.values() for row in rows)]).encode("utf-8-sig")
