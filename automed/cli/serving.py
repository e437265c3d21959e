"""The command that serves a run."""

import secrets
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import automed
from automed.cli import options
from automed.errors import AutomedError
from automed.process.progress import fall_silent, note


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, help="8000, or 0 for any free one."
)
@options.settings
@options.plugins
def serve(run: Path, port: int, set: dict[str, Any], plugins: tuple[Path, ...]) -> None:
    """Open a page on this machine, to try the model of RUN and review its mistakes."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise AutomedError('Serving needs FastAPI. Install the extra: pip install ".[serve]"')
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise AutomedError(
            f"Port {port} cannot be used: {error.strerror}. Give another, or --port 0."
        ) from None
    with listener:
        token = secrets.token_urlsafe(24)
        click.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
        note("Loading the model. The page opens when it is ready.")

        import uvicorn

        from automed.serve.app import make_app
        from automed.serve.guard import Guard

        app = Guard(make_app(run, automed.load(run, plugins), set), token)
        note("Ready. Press Ctrl-C to stop.")
        fall_silent()
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="warning", proxy_headers=False
        )
        uvicorn.Server(config).run([listener])


COMMANDS = [serve]
