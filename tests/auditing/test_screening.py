"""Masks, blank pictures and unreadable files are no samples."""

import numpy as np
import pytest

import automed
from scans import anatomy, save, write_scans


def files_of(audit, kind):
    return [file for each in audit.findings if each.kind == kind for file in each.files]


def outline(rng):
    y, x = np.mgrid[:64, :64] - rng.integers(20, 44, (2, 1, 1))
    return (np.hypot(x, y) < rng.integers(10, 20)) * 1.0


@pytest.mark.parametrize(
    ("image", "mask", "white"),
    [
        ("{c}/{c} ({n}).png", "{c}/{c} ({n})_umriss_1.png", 1),
        ("{c}/bild_{n}.png", "{c}/kontur_{n}.png", 1 / 255),
        ("{c}/roh/{n}.jpg", "{c}/gezeichnet/{n}.jpg", 1),
        ("{c}/{n}.png", "{c}_gezeichnet/{n}.png", 0.5),
    ],
)
def test_a_mask_is_told_by_its_values_and_its_twin_in_any_language(tmp_path, image, mask, white):
    rng, masks = np.random.default_rng(0), set()
    for number in range(8):
        names = {"c": "ab"[number % 2], "n": number}
        save(anatomy(rng), tmp_path / image.format(**names))
        save(outline(rng) * white * (number > 0), tmp_path / mask.format(**names))
        masks.add(mask.format(**names))
    audit = automed.audit(tmp_path)
    assert audit.counts == {"a": 4, "b": 4}
    assert set(files_of(audit, "masks")) == masks


@pytest.mark.parametrize("binary", ["ab", "a"])
def test_binary_images_without_twins_are_samples(tmp_path, binary):
    rng = np.random.default_rng(0)
    for label in "ab":
        for number in range(4):
            pixels = outline(rng) if label in binary else anatomy(rng)
            save(pixels, tmp_path / label / f"{number}.png")
    assert automed.audit(tmp_path).counts == {"a": 4, "b": 4}


def test_blank_pictures_are_left_out_and_a_class_of_them_stops_a_run(tmp_path):
    write_scans(tmp_path, (4, 4))
    for name, shade in (("normal/black.png", 0), ("other/grey.png", 0.5)):
        save(np.full((64, 64), shade), tmp_path / name)
    audit = automed.audit(tmp_path)
    assert audit.counts == {"normal": 4, "tumour": 4}
    assert files_of(audit, "blank") == ["normal/black.png", "other/grey.png"]
    assert any(each.blocks and '"other" shows' in each.message for each in audit.findings)


def test_many_unreadable_files_take_few_lines_and_the_audit_lists_them_all(tmp_path, capsys):
    write_scans(tmp_path, (4, 4))
    for number in range(50):
        (tmp_path / "normal" / f"{number}.png").touch()
    with pytest.raises(automed.AutomedError, match="and 40 more") as refusal:
        automed.audit(tmp_path)
    audit = automed.audit(tmp_path, set={"data.skip_unreadable": True})
    assert str(refusal.value).count("\n") < 15
    assert capsys.readouterr().err.count("Skipped") < 15
    assert len(files_of(audit, "unreadable")) == 50
