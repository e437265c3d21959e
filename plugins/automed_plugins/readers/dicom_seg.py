"""Writing a mask as a DICOM segmentation, which a hospital's viewer lays on its images."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from pydicom import Dataset

import automed
from automed import Array

_LONGEST_LABEL = 64
_MAY_BE_BLANK = (
    "AccessionNumber", "PatientBirthDate", "PatientID", "PatientName", "PatientSex",
    "ReferringPhysicianName", "StudyDate", "StudyID", "StudyTime",
)  # fmt: skip


def write_seg(file: Path, labels: Array, sources: Sequence[Dataset], names: Sequence[str]) -> None:
    """`labels` has a slice for each of the `sources`, or for each frame of a single one."""
    if not find_spec("highdicom"):
        raise automed.AutomedError("SEG needs highdicom. Install it: pip install highdicom")
    import highdicom
    from pydicom.sr.codedict import codes

    for source in sources:  # which anonymisers often remove
        for keyword in (each for each in _MAY_BE_BLANK if each not in source):
            setattr(source, keyword, "")
    algorithm = highdicom.AlgorithmIdentificationSequence(
        "automed", codes.cid7162.ArtificialIntelligence, version("automed")
    )
    segments = [
        highdicom.seg.SegmentDescription(
            segment_number=number,
            segment_label=name[:_LONGEST_LABEL].replace("\\", "/"),
            segmented_property_category=codes.SCT.Tissue,
            segmented_property_type=codes.SCT.Tissue,
            algorithm_type="AUTOMATIC",
            algorithm_identification=algorithm,
        )
        for number, name in enumerate(names, 1)
    ]
    try:
        with warnings.catch_warnings(action="ignore"):  # of patients' names, which it would print
            segmentation = highdicom.seg.Segmentation(
                sources,
                labels,
                "BINARY",
                segments,
                series_instance_uid=highdicom.UID(),
                series_number=9000,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="automed",
                manufacturer_model_name="automed",
                software_versions=version("automed"),
                device_serial_number="0",
                series_description="automed, for research only",
                specific_character_set="ISO_IR 192",
                omit_empty_frames=bool(labels.any()),
            )
    except (AttributeError, ValueError) as error:
        raise automed.Refusal(
            f"has a header that SEG cannot refer to ({error}). Ask for its mask without SEG."
        ) from None
    segmentation.save_as(file)
