"""Every test has a cache of its own. `run` runs a recipe that takes about a second."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

import automed
from automed.auditing import likeness
from automed.cache.store import Cache
from automed.cli import main
from automed.plugin.registry import loaded_readers
from scans import TINY, write_scans


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("AUTOMED_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def only_its_own_readers(monkeypatch):
    """A reader that a test loads would otherwise serve all later ones."""
    monkeypatch.setattr("automed.plugin.registry._readers", loaded_readers())


@pytest.fixture(autouse=True)
def seeded():
    """Networks that a test builds itself get the same weights, whichever tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_figures(request, monkeypatch):
    """Figures take most of a tiny run's time, so only tests marked `figures` draw them."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("automed.report.page._curves", lambda *_: ([], []))
        monkeypatch.setattr("automed.report.figures.rendered", lambda *_: {"svg": b""})
        monkeypatch.setattr("automed.experiment.recording._frozen_features", lambda *_: None)


@pytest.fixture(autouse=True)
def less_resampling(request, monkeypatch):
    """Intervals and shortcuts take much of the rest, so only their own tests have them in full."""
    if request.module.__name__ not in ("test_audit", "test_statistics", "test_backbones"):
        monkeypatch.setattr("automed.evaluation.intervals.DRAWS", 250)
        monkeypatch.setattr("automed.auditing.shortcuts.measure_shortcuts", lambda *_: [])


@pytest.fixture(autouse=True, scope="session")
def with_features():
    """Look-alikes are sought without their network. A test that wants it puts this back."""
    real = likeness.with_features
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(likeness, "with_features", lambda work, thumbnails, *_, **__: thumbnails)
        yield real


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Two classes of 30 images that are easy to tell apart. Tests must not change them."""
    return write_scans(tmp_path_factory.mktemp("scans"))


@pytest.fixture
def run(tmp_path, scans):
    numbers = itertools.count()

    def run_tiny(settings=None, data=scans, recipe=TINY, **options):
        return automed.run(
            recipe, data, out=tmp_path / f"run{next(numbers)}", set=settings, **options
        )

    return run_tiny


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def built(monkeypatch):
    """Call it for the steps that were computed, not found in the cache, since the last call."""
    steps, build = [], Cache._build

    def noting(self, folder, builder):
        steps.append(folder.relative_to(self.folder).parts[0])
        build(self, folder, builder)

    def since_last_call(but=("audit", "outliers", "fingerprints", "figures")):
        found = [step for step in steps if step not in but]
        steps.clear()
        return found

    monkeypatch.setattr(Cache, "_build", noting)
    return since_last_call


@pytest.fixture
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real images in ../shared/data are absent")
    return folder


@pytest.fixture
def tree(tmp_path):
    """Make files under a fresh folder: a picture for an image's name, a folder for "name/"."""
    root = tmp_path / "data"

    def make(*paths):
        for path in paths:
            file = root / path
            (file if path.endswith("/") else file.parent).mkdir(parents=True, exist_ok=True)
            if file.suffix.lower() in (".png", ".jpg"):
                Image.fromarray(np.eye(4, dtype=np.uint8)).save(file, "PNG")
            elif not path.endswith("/"):
                file.write_text("Some words.\n")
        return root

    return make


@pytest.fixture
def write_dicom():
    from pydicom import Dataset, uid

    def write(file, pixels, photometric="MONOCHROME2", syntax=None, **tags):
        dataset = Dataset()
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
        for keyword, value in tags.items():
            setattr(dataset, keyword, value)
        if syntax and syntax.is_compressed:
            if syntax in uid.JPEGLSTransferSyntaxes:
                pytest.importorskip("jpeg_ls", reason="only pyjpegls can write JPEG-LS")
            dataset.compress(syntax)
        elif syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
        file.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(file, enforce_file_format=True)
        return file

    return write


@pytest.fixture
def study(tmp_path):
    """Write empty images, and tables from their lines."""

    def write(images, **tables):
        for path in images:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).touch()
        for name, lines in tables.items():
            file = tmp_path / (name if "." in name else f"{name}.csv")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join(lines))
        return tmp_path

    return write
