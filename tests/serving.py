"""A run's server in a thread, on a port of its own, and the studies that its tests share."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

import automed
from automed.serve.app import make_app
from automed.serve.guard import Guard
from lesions import write_discs
from studies import TASKS, write_follow_up, write_site, write_study

TOKEN = "a-token"
_RIDGE = {"classifier": "kernel_ridge"}
_UNET = {"decoder": {"use": "unet", "width": 8, "steps": 40}}
STUDIES = {
    "classes": (
        lambda at, *counts: write_site(at, *counts) / "labels.csv",
        {"data.variables": ["age"]},
    ),
    **{
        task: (lambda at, task=task: write_study(at, task), own | _RIDGE)
        for task, own in TASKS.items()
    },
    "survival": (write_follow_up, {"evaluation.horizons": [12]}),
    "segmentation": (write_discs, _UNET),
}
"""For each task, what writes a study into a folder, and the settings of its run."""


@contextmanager
def served(run):
    """A client whose `base_url` is the address that `automed serve` would print."""
    predictor = automed.load(run)
    app = Guard(make_app(getattr(run, "folder", run), predictor, {}), TOKEN)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{TOKEN}/"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
