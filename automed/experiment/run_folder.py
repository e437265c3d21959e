"""A run's folder: choosing it, and making it appear whole without harming anything there."""

import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from automed.errors import AutomedError
from automed.files.drafts import PREFIX, draft_folder, remove_abandoned_drafts

if TYPE_CHECKING:
    from automed.ingest.manifest import Sample

_LONGEST_NAME = 60


def choose_folder(out: str | Path | None, name: str, sources: Iterable[Path]) -> Path:
    """`out` if it is free, else an error. By default, a new folder under `runs/`."""
    folders = [each for each in sources if each.is_dir()]
    if out is None:
        here = Path.cwd().resolve()
        runs = next((f.parent for f in folders if here.is_relative_to(f)), Path()) / "runs"
        moment = time.strftime("%Y%m%d-%H%M%S")
        folder = runs / f"{name}-{moment}-{secrets.token_hex(2)}"
    else:
        folder = Path(out).expanduser()
    if not _is_free(folder):
        raise AutomedError(
            f"{folder} is already there, and automed overwrites nothing. Name a new folder."
        )
    if any(map(folder.resolve().is_relative_to, folders)):
        raise _in_the_data(folder)
    existing = next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise AutomedError(f"{folder} cannot be made in {existing}. Name another folder.")
    for place in (folder.resolve(), folder.resolve().parent):
        remove_abandoned_drafts(place)
    return folder


def keep_out_of_images(folder: Path, samples: Iterable["Sample"]) -> None:
    """Refuse a place inside a table's folders of images. Beside the table itself is fine."""
    parents = {sample.file.parent for sample in samples if not sample.item}
    image_folders = {each.resolve() for each in parents} - {Path.cwd().resolve()}
    if any(map(folder.resolve().is_relative_to, image_folders)):
        raise _in_the_data(folder)


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A hidden folder to write into, which then becomes `folder`."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    inside = folder.exists()
    with draft_folder(folder if inside else folder.parent, of=folder) as draft:
        yield draft
        if inside and _is_free(folder):
            for item in draft.iterdir():  # the user's empty folder may be a mount point
                item.rename(folder / item.name)
            return
        try:
            draft.rename(folder)
        except OSError:
            fallback = draft.rename(_unused(folder))
            raise AutomedError(
                f"{folder} was filled meanwhile, so this run is in {fallback}."
            ) from None


def _is_free(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return all(item.name.startswith(PREFIX) for item in folder.iterdir())


def _unused(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}-{n}") if n > 1 else folder for n in count(1))
    return next(each for each in numbered if not each.exists())


def _in_the_data(folder: Path) -> AutomedError:
    return AutomedError(
        f"{folder} lies in the data's folder, which automed never writes into. Name another place."
    )


def file_stems(names: Sequence[str]) -> Iterator[str]:
    """Each case's path, from the folder that they share, as one name that no other has."""
    from automed.imaging.formats import IMAGE_SUFFIX

    paths = [name.split("/") for name in names]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared, taken = len(list(takewhile(lambda level: len(set(level)) == 1, levels))), set()
    for path in paths:
        stem = re.sub(r"[^\w-]+", "_", IMAGE_SUFFIX.sub("", "/".join(path[shared:])))
        stem = stem[-_LONGEST_NAME:].strip("_-") or "case"
        ways = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in ways if each.casefold() not in taken)
        taken.add(name.casefold())
        yield name
