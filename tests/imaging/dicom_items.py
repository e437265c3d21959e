"""The nested attributes of drawn DICOM files."""

from pydicom import Dataset


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return [dataset]


def lut(first, entries, bits=16):
    return item(LUTDescriptor=[len(entries), first, bits], LUTData=entries.astype("<u2").tobytes())


def enhanced(cosines, places=(), spacing=(1, 1)):
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[round(c, 6) for c in cosines]),
        PixelMeasuresSequence=item(PixelSpacing=list(spacing)),
    )
    positions = [item(ImagePositionPatient=[round(c, 6) for c in place]) for place in places]
    own = [item(PlanePositionSequence=position)[0] for position in positions]
    return {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": own}
