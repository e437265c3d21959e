"""Finding and reading recipe files."""

import re
import tomllib
from pathlib import Path
from typing import Any

from automed.errors import AutomedError, suggestion
from automed.plugin.options import RecipeText
from automed.recipe.layering import Tables, overlay
from automed.recipe.migration import migrated
from automed.recipe.schema import FORMAT

_LONE_ESCAPE = re.compile(r'"[^"\n]*(?<!\\)\\[^"\\\n]')


def shipped_recipes() -> dict[str, Path]:
    """The recipes that come with automed, by name."""
    package = Path(__file__).parents[1]
    folder = package / "recipes"  # in a wheel; a checkout has them beside the package
    folder = folder if folder.is_dir() else package.parent / "recipes"
    files = sorted(folder.rglob("*.toml"))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def locate(recipe: str | Path, folder: Path = Path()) -> Path:
    """The file that a path, or the name of a shipped recipe, stands for."""
    written = str(recipe).replace("\\", "/")
    file = folder / Path(written).expanduser()
    if file.is_file():
        return file
    shipped = shipped_recipes()
    name = written.removeprefix("recipes/").removesuffix(".toml")
    if name in shipped:
        return shipped[name]
    raise AutomedError(
        f'There is no recipe file "{file}", and no shipped recipe of that name. '
        + suggestion(name, shipped)
    )


def default_tables() -> Tables:
    """The default tables that every recipe starts from."""
    return tomllib.loads(Path(__file__).with_name("defaults.toml").read_text("utf-8"))


def read_tables(file: Path, extended_by: tuple[Path, ...] = ()) -> Tables:
    """A recipe's tables, laid over those of the recipe that it extends."""
    if file.resolve() in extended_by:
        raise AutomedError(f"{file} extends itself, directly or through others. Break the circle.")
    try:
        tables = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise AutomedError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put a path with backslashes in 'single quotes'." * bool(_LONE_ESCAPE.search(text))
        raise AutomedError(f"{file} is not valid TOML: {error}.{hint}") from None
    if not tables:
        raise AutomedError(
            f"{file} is empty. `automed recipes NAME` prints a recipe to start from."
        )
    if isinstance(version := tables.get("format"), int) and version > FORMAT:
        raise AutomedError(
            f"{file} has format {version}, and this automed reads up to {FORMAT}. Upgrade automed."
        )
    base = default_tables()
    if "extends" in tables:
        parent = locate(str(tables.pop("extends")), file.parent)
        inherited = read_tables(parent, (*extended_by, file.resolve()))
        base = {key: each for key, each in inherited.items() if key not in ("variants", "quick")}
    return migrated(overlay(base, _marked(tables, file.parent.resolve())))


def _marked(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, folder) for item in value]
    if isinstance(value, str):
        value = RecipeText(value)
        value.folder = folder
    return value
