"""DICOM's own outlines: segmentations as highdicom writes them, and drawn structure sets."""

import numpy as np
import pydicom
import pytest
from dicom_items import item
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from skimage.measure import find_contours

_REQUIRED = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)


def write_seg(file, images, segments, kind="BINARY"):
    """`segments` has, by name, a mask with a slice for each of the files in `images`."""
    highdicom = pytest.importorskip("highdicom")
    sources = list(map(pydicom.dcmread, images))
    for source in sources:
        for keyword in _REQUIRED:
            source.setdefault(keyword, "")
        source.setdefault("SliceThickness", 1)
        source.setdefault("StudyInstanceUID", "1.3")
        source.setdefault("FrameOfReferenceUID", "1.4")
        source.SOPClassUID = uid.CTImageStorage
    tissue = codes.SCT.Tissue
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(segments, 1)
    ]
    values = np.stack(list(segments.values()), -1).astype(np.uint8)
    ids = uid.generate_uid(), 9, uid.generate_uid(), 1
    file.parent.mkdir(parents=True, exist_ok=True)
    highdicom.seg.Segmentation(sources, values, kind, descriptions, *ids, *"abcd").save_as(file)
    return file


def contours_of(mask, steps, origin):
    """The edges of each plane's marks, in millimetres."""
    for plane, marked in enumerate(mask):
        for points in find_contours(np.pad(marked > 0, 1), 0.5):
            yield origin + np.c_[np.full(len(points), plane), points - 1][:-1] @ steps


def write_rtstruct(file, structures, series="1.2", **tags):
    """`structures` has, by name, contours towards the patient's left, back and head."""
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.RTStructureSetStorage, uid.generate_uid()
    dataset.Modality, dataset.SeriesInstanceUID = "RTSTRUCT", uid.generate_uid()
    referred = item(RTReferencedSeriesSequence=item(SeriesInstanceUID=series))
    dataset.ReferencedFrameOfReferenceSequence = item(RTReferencedStudySequence=referred)
    dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
    for number, (name, contours) in enumerate(structures.items(), 1):
        own = [
            item(
                ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(each).round(4).tolist()
            )[0]
            for each in contours
        ]
        dataset.StructureSetROISequence.extend(item(ROINumber=number, ROIName=name))
        dataset.ROIContourSequence.extend(item(ReferencedROINumber=number, ContourSequence=own))
    dataset.update(tags)
    file.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(file, implicit_vr=True, enforce_file_format=True)
    return file
