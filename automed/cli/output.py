"""Output that users keep as a file."""

import sys

import click

from automed.text.terminal import printable


def echo_file(text: str) -> None:
    """Print a file's text. Redirected, it is exact and in UTF-8, whatever the system's encoding."""
    if sys.stdout.isatty():
        click.echo(printable(text.replace("\r\n", "\n")), nl=False)
    else:
        click.echo(text.encode(), nl=False)
