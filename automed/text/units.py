"""Units of measurement, as clinical tables write them."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

UNRECORDED = "?"
"""The unit of a stored model that kept no record of one."""

_PREFIXES = {"k": 1e3, "": 1, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_METRIC = ("m", "g", "s", "mol", "eq", "u", "pa", "gy", "bq", "hz", "v")
_ALSO_MEGA = {"u": "U", "pa": "Pa", "bq": "Bq", "hz": "Hz", "v": "V"}
"""The units, with their symbols, before which medicine writes both m for milli and M for mega."""
_YEAR = 365.25 * 86400
_SIZES: dict[str, tuple[float, str, int]] = {
    **{p + base: (size, base, 1) for p, size in _PREFIXES.items() for base in _METRIC},
    **{f"m{base}": (1, f"m{base}", 1) for base in _ALSO_MEGA},  # either, so only itself
    **{f"m{symbol}": (1e-3, base, 1) for base, symbol in _ALSO_MEGA.items()},
    **{f"M{symbol}": (1e6, base, 1) for base, symbol in _ALSO_MEGA.items()},
    **{f"g{base}": (1e9, base, 1) for base in ("pa", "bq", "hz")},
    **{p + "l": (size * 1e-3, "m", 3) for p, size in (_PREFIXES | {"f": 1e-15}).items()},
    "in": (0.0254, "m", 1),
    "ft": (0.3048, "m", 1),
    "lb": (453.59237, "g", 1),
    "oz": (28.349523125, "g", 1),
    "min": (60, "s", 1),
    "hours": (3600, "s", 1),
    "days": (86400, "s", 1),
    "weeks": (7 * 86400, "s", 1),
    "months": (_YEAR / 12, "s", 1),
    "years": (_YEAR, "s", 1),
    "mmhg": (133.322387415, "pa", 1),
    **{name: (1, name, 1) for name in ("%", "°", "°c", "°f", "hu", "bpm", "px")},
}
"""Each unit as a multiple of a base unit to some power."""
_SPELLINGS = {
    "m": "met(er|re)s?",
    "cm": "centimet(er|re)s?|cms",
    "mm": "millimet(er|re)s?",
    "um": "microns?|micromet(er|re)s?",
    "in": "inch(es)?",
    "ft": "foot|feet",
    "g": "grams?|gm",
    "kg": "kilo(gram)?s?|kgs",
    "ug": "mcg",
    "lb": "lbs|pounds?",
    "l": "lit(er|re)s?",
    "ml": "cc|millilit(er|re)s?",
    "u": "iu",
    "mu": "miu",
    "uu": "uiu",
    "s": "secs?|seconds?",
    "min": "mins|minutes?",
    "hours": "h|hrs?|hour",
    "days": "d|day",
    "weeks": "w|wks?|week",
    "months": "mos?|mths?|month",
    "years": "y|yo|yrs?|year",
    "%": "percent|pct",
    "°": "deg|degrees?",
}
_HEADING = re.compile(r"(.+?)\s*[(\[](?:in )?([^()\[\]]+)[)\]]|(.+?)[\s_,]+(?:in[\s_])?([^\s_]+)")
_ALSO_WORDS = re.compile(r"(?!mm|cm|um|kg|mg|lb|yr|hu|px)[a-z]{1,2}|min|foot|feet|second")
"""Headings end so for other reasons, as "stage_m", "resting_hr" and "pressure_min" do."""
_MOLAR = re.compile("[munp]M")


@lru_cache(maxsize=1024)
def unit_named(written: str) -> str:
    """One spelling for a unit: "Yrs" is "years", "µg/L" is "ug/l", and "Mbq" is "MBq"."""
    text = unicodedata.normalize("NFKC", written).replace("μ", "u")
    return "/".join(map(_part_named, re.sub(r"[\s^]", "", text).rstrip(".").split("/")))


def _part_named(written: str) -> str:
    """Only a mix of capitals and small letters shows that their case was meant."""
    if _MOLAR.fullmatch(written):
        return f"{written[0]}mol/l"
    part = written.casefold().replace("μ", "u")
    name = next((name for name, other in _SPELLINGS.items() if re.fullmatch(other, part)), part)
    if name[:1] == "m" and name[1:] in _ALSO_MEGA and not (written.islower() or written.isupper()):
        return written[0] + _ALSO_MEGA[name[1:]]
    return name


def is_unit(unit: str) -> bool:
    """Whether a unit is one that can be converted, or at least is surely a unit."""
    return _size(unit) is not None


def factor(unit: str, wanted: str) -> float | None:
    """The factor that converts a number to the wanted unit, or None if there is none."""
    if unit == wanted:
        return 1.0
    if {unit, wanted} & {"years", "months", "weeks"}:  # beside shorter times, m may be minutes
        unit, wanted = ("months" if each == "m" else each for each in (unit, wanted))
    own, other = _size(unit), _size(wanted)
    return own[0] / other[0] if own and other and own[1] == other[1] else None


@lru_cache(maxsize=4096)
def split_heading(heading: str) -> tuple[str, str | None]:
    """A column's name and any unit after it, as in "size (mm)", "size [mm]" or "size_mm"."""
    if found := _HEADING.fullmatch(heading.strip()):
        written = found[2] or found[4]
        is_word = not found[2] and _ALSO_WORDS.fullmatch(written.casefold())
        if is_unit(unit := unit_named(written)) and not is_word:
            return found[1] or found[3], unit
    return heading, None


@lru_cache(maxsize=1024)
def _size(unit: str) -> tuple[float, dict[str, int]] | None:
    """A quotient of powers, such as "kg/m2", as a multiple of base units."""
    size, powers = 1.0, Counter[str]()
    for place, part in enumerate(unit.split("/")):
        if not part and not place and unit:
            continue
        name, exponent = (part[:-1], int(part[-1])) if part.endswith(("2", "3")) else (part, 1)
        if name not in _SIZES:
            return None
        multiple, base, power = _SIZES[name]
        exponent *= -1 if place else 1
        size *= multiple**exponent
        powers[base] += power * exponent
    return size, dict(powers)
