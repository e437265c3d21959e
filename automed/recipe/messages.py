"""Pydantic's complaints, put in a recipe's terms."""

import json
import re
from difflib import get_close_matches
from typing import Any

import pydantic

from automed.arrays import grouped
from automed.plugin.options import UnknownName


def explain(error: pydantic.ValidationError, tables: Any) -> list[str]:
    """A sentence for each wrong place in `tables`."""
    places = grouped((_place(problem, tables), problem) for problem in error.errors())
    return [_sentence(place, problems) for place, problems in places.items()]


def _place(problem: Any, tables: Any) -> tuple[str, ...]:
    """The problem's keys, less the names that pydantic gives to the members of a union."""
    keys = []
    for key in problem["loc"]:
        if isinstance(tables, dict) and (key in tables or problem["type"] == "missing"):
            tables = tables.get(key)
        elif isinstance(tables, list) and isinstance(key, int) and key < len(tables):
            tables, key = tables[key], key + 1
        else:
            continue
        keys.append(str(key))
    return tuple(keys)


def _sentence(place: tuple[str, ...], problems: list[Any]) -> str:
    first = problems[0]
    table = f"[{'.'.join(place)}]"
    option = f"[{'.'.join(place[:-1])}] {place[-1]}" if len(place) > 1 else "".join(place)
    if first["type"] == "value_error":
        error = first["ctx"]["error"]
        if isinstance(error, UnknownName):
            return f"{table if place else 'the recipe'} {error}"
        subject = table if isinstance(first["input"], dict) else option
        return f"{subject} {error}" if place else str(error)
    if first["type"] == "missing":
        return f"{option} has no default. Give it a value."
    wanted = dict.fromkeys(_wanted(problem) for problem in problems)
    given = json.dumps(first["input"], default=str, ensure_ascii=False)
    sentence = f"{option} is {given}, but should {', or '.join(wanted)}."
    choices = (each["ctx"]["expected"] for each in problems if each["type"] == "literal_error")
    words = re.findall("'(.*?)'", " ".join(choices))
    near = get_close_matches(str(first["input"]).lower(), words, n=1)
    return f'{sentence} Did you mean "{near[0]}"?' if near else sentence


def _wanted(problem: Any) -> str:
    if problem["type"] in ("model_type", "dict_type"):
        return "be a table"
    if problem["type"] in ("tuple_type", "list_type"):
        return "be a list"
    text = re.sub(r"^\w+ should |, (unable to|got a) .*", "", problem["msg"])
    return text.replace("a valid ", "a ").replace("a integer", "a whole number").replace("'", '"')
