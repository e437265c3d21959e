"""Writing a new plugin package from the templates."""

import keyword
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from automed.errors import AutomedError
from automed.files.drafts import draft_folder
from automed.plugin.registry import Registry


def write_package(name: str, kind: str, parent: Path) -> Path:
    """Make `parent/name`, holding a working component of a kind, whole or not at all."""
    from jinja2 import Environment, PackageLoader

    word = name.replace("-", "_").lower()
    if not re.fullmatch("[a-z]([a-z0-9_]*[a-z0-9])?", word):
        raise AutomedError(f'"{name}" cannot name a package. Use letters, digits, _ and -.')
    if any((e.component.kind, e.component.name) == (kind, word) for e in Registry().entries):
        raise AutomedError(f'There is a {kind} "{word}" already. Choose another name.')
    folder = parent / name
    if folder.exists():
        raise AutomedError(f"{folder} is already there, and automed overwrites nothing.")
    taken = keyword.iskeyword(word) or word in sys.stdlib_module_names or find_spec(word)
    module = f"automed_{word}" if taken else word
    title = word.title().replace("_", "")
    values = {"name": word, "module": module, "kind": kind, "Name": title + kind.title()}
    templates = Environment(loader=PackageLoader("automed.plugin"), keep_trailing_newline=True)
    files = {
        f"{module}.py": f"{kind}.py",
        f"test_{module}.py": "test.py",
        "recipe.toml": "recipe.toml",
        "pyproject.toml": "pyproject.toml",
    }
    with draft_folder(parent, of=folder) as drafts:
        (draft := drafts / name).mkdir()
        for file, template in files.items():
            text = templates.get_template(f"{template}.jinja").render(values)
            (draft / file).write_text(text, "utf-8")
        draft.rename(folder)
    return folder
