"""Real scans and outlines against other tools' readings of them.

python benchmarks/real_files.py FOLDER

FOLDER holds checkouts of dicom2nifti, dcm_qa, dcm_qa_uih, dcm_qa_sag, dcm_qa_fmap,
dcm_qa_philips_enh, dcmqi, rt-utils and pyradiomics. Only their data is used. A series that
comes with no reference is compared with its conversion by dcm2niix, which must be on the PATH.
"""

import csv
import json
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK
from skimage.draw import polygon2mask

import automed
from automed.imaging.files import open_sample
from automed.imaging.headers import read_header
from automed.ingest import find_unlabelled

SCRATCH = tempfile.TemporaryDirectory()
LABEL_MAPS = [
    ("liver.dcm", (), "liver_seg.nrrd", "ct-3slice"),
    (
        "partial_overlaps.dcm",
        ("GREEN", "LIGHT_BLUE", "DARK_BLUE"),
        "partial_overlaps-1.nrrd",
        "ct-3slice",
    ),
    ("partial_overlaps.dcm", "ORANGE", "partial_overlaps-2.nrrd", "ct-3slice"),
    ("partial_overlaps.dcm", "PURPLE", "partial_overlaps-3.nrrd", "ct-3slice"),
    ("23x38x3/seg/label.seg", (), "23x38x3/nrrd/label.nrrd", "23x38x3/image"),
    ("24x38x3/seg/label.seg", (), "24x38x3/nrrd/label.nrrd", "24x38x3/image"),
    ("sparse-labelmap-noppv.dcm", (), "sparse_labelmap_noppv_seg.nrrd", "24x38x3/image"),
    ("sparse-labelmap-ppv5.dcm", (), "sparse_labelmap_ppv5_seg.nrrd", "24x38x3/image"),
]


def agreement(volume, reference):
    """Whether some volume of a NIfTI file has these values, but for scale, at the same places."""
    values = np.asarray(reference.dataobj)
    if values.dtype.names:
        values = np.stack([values[name] for name in values.dtype.names], -1).sum(-1)
    values = values.reshape(*(*values.shape, 1)[:3], -1)
    own = volume.values.sum(-1) if volume.values.ndim == 4 else volume.values
    to_reference = np.linalg.inv(reference.affine) @ volume.affine
    at = to_reference[:3, :3] @ np.indices(own.shape).reshape(3, -1) + to_reference[:3, 3:]
    nearest = np.rint(at).astype(int)
    is_inside = ((nearest >= 0) & (values.shape[:3] > nearest.T).T).all()
    if not is_inside or own.size != values[..., 0].size or np.abs(at - nearest).max() > 0.25:
        return False
    theirs = values[tuple(nearest)].T
    return any(
        np.corrcoef(own.ravel(), each)[0, 1] > 0.9999 or np.array_equal(own.ravel(), each)
        for each in theirs
    )


def series(folder, references_of):
    """The outcome for each volume that a run would read under a folder."""
    for sample in find_unlabelled([folder]).samples:
        if not read_header(sample.file).described:
            continue
        try:
            [volume] = open_sample(sample, {}).volumes
        except automed.UnreadableImage as refusal:
            yield "refused", str(refusal)
            continue
        references = list(map(nibabel.load, references_of(sample.file) or converted(sample.file)))
        is_equal = any(agreement(volume, each) for each in references)
        yield "equal" if is_equal else "differs" if references else "no reference", sample.path


def by_name(file):
    return list(file.parents[1].glob(f"{file.parent.name}_ground_truth.nii.gz"))


def by_sidecar(folder):
    """dcm2niix's conversions of a file's series, if none of them is missing."""
    sidecars = [(file, json.loads(file.read_text("latin-1"))) for file in folder.glob("*.json")]

    def references(file):
        number = pydicom.dcmread(file, stop_before_pixels=True).SeriesNumber
        own = [name.stem for name, said in sidecars if said.get("SeriesNumber") == number]
        found = [[*folder.glob(f"{stem}.nii"), *folder.glob(f"{stem}.nii.gz")] for stem in own]
        return [each[0] for each in found] if all(found) else []

    return references


@cache
def conversions(folder):
    out = tempfile.mkdtemp(dir=SCRATCH.name)
    subprocess.run(["dcm2niix", "-d", "0", "-o", out, folder], capture_output=True, check=False)
    return by_sidecar(Path(out))


def converted(file):
    return conversions(file.parent)(file)


def check_series(root):
    sets = {"dicom2nifti": series(root / "dicom2nifti/tests/data", by_name)}
    for each in sorted(root.glob("dcm_qa*")):
        sets[each.name] = series(each / "In", by_sidecar(each / "Ref"))
    for name, outcomes in sets.items():
        outcomes = list(outcomes)
        print(name, dict(Counter(kind for kind, _ in outcomes)), flush=True)
        for kind, said in outcomes:
            if kind in ("differs", "refused", "no reference"):
                print(f"  {kind}: {said.replace(str(root), '')}")


def check_segmentations(folder):
    for seg, structures, label_map, image in LABEL_MAPS:
        read = automed.read_mask(folder / seg, folder / image, structures)
        source = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / label_map))
        source = np.where(source == 5, 0, source) if "ppv5" in seg else source  # its padding
        ranks = np.searchsorted(np.unique(source), source)
        print(
            f"SEG {seg} {structures or ''}:", "equal" if np.array_equal(read, ranks) else "DIFFERS"
        )


def check_contours(folder):
    slices = sorted(
        map(pydicom.dcmread, folder.glob("ct_*")), key=lambda s: s.ImagePositionPatient[2]
    )
    for file in sorted(folder.glob("*rt.dcm")):
        header = pydicom.dcmread(file)
        for roi in header.ROIContourSequence:
            theirs = np.zeros((len(slices), slices[0].Rows, slices[0].Columns), bool)
            for contour in roi.ContourSequence:
                points = np.reshape(contour.ContourData, (-1, 3)).astype(float)
                for plane, own in zip(theirs, slices, strict=True):
                    offsets = points - np.array(own.ImagePositionPatient, float)
                    if abs(offsets[0, 2]) < 0.1:
                        plane ^= polygon2mask(plane.shape, offsets[:, 1::-1] / own.PixelSpacing)
            try:
                ours = automed.read_mask(file, folder, [roi.ReferencedROINumber]) > 0
                dice = f"{2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()):.4f}"
            except automed.UnreadableImage as refusal:
                dice = str(refusal)
            print(f"RTSTRUCT {file.name} {roi.ReferencedROINumber}, {theirs.sum()} voxels: {dice}")


def check_sizes(folder):
    with (folder / "baseline/baseline_shape.csv").open(encoding="utf-8") as stream:
        rows = {row[0]: row[1:] for row in csv.reader(stream)}
    cases, sizes = rows["diagnostics_Configuration_TestCase"], rows["original_shape_VoxelVolume"]
    for case, size in zip(cases[::2], sizes[::2], strict=True):  # the others are resampled
        mask, image = (folder / f"{case}_{part}.nrrd" for part in ("label", "image"))
        image = image if image.exists() else mask
        header, read = SimpleITK.ReadImage(image), automed.read_mask(mask, image)
        share = (read == 1).mean() * np.prod(header.GetSize()) * np.prod(header.GetSpacing())
        print(f"{case}, on {image.name}: {share:.1f} mm³, {share / float(size) - 1:+.2%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    root = Path(sys.argv[1])
    check_segmentations(root / "dcmqi/data/segmentations")
    check_contours(root / "rt-utils/tests/mock_data")
    check_sizes(root / "pyradiomics/data")
    check_series(root)
