"""Where a report answers each item of the reporting guidelines, and what only its author can."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

from automed.report.sections import Grid
from automed.targets.presenter import Results

_ALWAYS = {
    "findings": "Findings",
    "errors": "Errors",
    "labels": "Labels to look at again",
    "methods": "Methods",
}


class Answer(NamedTuple):
    """One item of a guideline."""

    number: str
    topic: str
    places: dict[str, str]
    """The titles of the report's sections that answer it, by their anchors."""
    left: str
    """The part of the item that is left to the author."""


class Checklist(NamedTuple):
    """One guideline."""

    name: str
    reference: str
    answers: list[Answer]

    def grid(self) -> Grid:
        """The checklist as a table of text."""
        rows = [[a.number, a.topic, "; ".join(a.places.values()), a.left] for a in self.answers]
        return Grid(self.name, ["item", "topic", "in the report", "for the author"], rows)


def of_report(sections: Mapping[str, str], *, pictures: bool, results: Results) -> list[Checklist]:
    """Both checklists, for a report with these titles of sections, by their anchors."""
    sections = {**_ALWAYS, **sections}
    external = results["split"] == "external"
    holds = {
        "developed": not external,
        "external": external,
        "pictures": pictures,
        "columns": bool(results["test"]["by"]),
        "sites": bool(results["data"]["characteristics_by_site"]),
    }

    def answer(number: str, item: Mapping[str, str]) -> Answer:
        topic, condition = item["topic"], item.get("if")
        places = {at: sections[at] for at in item.get("at", "").split() if at in sections}
        if places and (not condition or holds[condition]):
            return Answer(number, topic, places, item.get("also", ""))
        elsewhere = "See the report of the run that made the model." * (condition == "developed")
        return Answer(number, topic, {}, item.get("else") or elsewhere or "Only the author can.")

    text = (files("automed.report") / "guidelines.toml").read_text("utf-8")
    return [
        Checklist(name, each["reference"], [answer(*item) for item in each["items"].items()])
        for name, each in tomllib.loads(text).items()
    ]
