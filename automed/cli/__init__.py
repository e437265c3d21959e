"""Thin commands over the Python API. Each imports what it needs, so that help is instant."""

import atexit
import errno
import gc
from typing import Any

import click

from automed.cli import catalogue, models, training
from automed.errors import AutomedError


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AutomedError as error:
            raise _Mistake(str(error)) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _Mistake(
                    "The disk is full. Nothing was damaged. Free some space (`automed cache "
                    "--clear` helps) or move the cache with AUTOMED_CACHE, then run this again."
                ) from None
            if error.filename is None:
                raise
            raise _Mistake(f"{error.filename}: {error.strerror}. Check the path.") from None


@click.group(cls=_Commands, commands=[*training.COMMANDS, *models.COMMANDS, *catalogue.COMMANDS])
@click.version_option(package_name="automed")
def main() -> None:
    """Train a classifier on medical images, and learn how far its score can be trusted."""
    atexit.register(gc.freeze)  # collecting torch's objects would hold up the exit by a second
