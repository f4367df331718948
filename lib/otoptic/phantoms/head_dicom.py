"""Writing a synthetic scan as a scanner would: one DICOM file a slice."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from otoptic.ct.scan import LOWEST_HU, Scan
from otoptic.errors import Source
from otoptic.files import write_whole


def slice_datasets(scan: Scan, patient: str = "phantom", series: int = 2) -> Iterator[Dataset]:
    """A dataset for each slice, the same every time."""

    def identifier(*parts: object) -> uid.UID:
        return uid.generate_uid(entropy_srcs=[repr((patient, *parts))])

    steps = np.array([scan.column_step_mm, scan.row_step_mm])
    lengths = np.linalg.norm(steps, axis=1)
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Synthetic^Head",
        "PatientID": patient,
        "StudyDate": "20000101",
        "StudyInstanceUID": identifier("study"),
        "FrameOfReferenceUID": identifier("frame"),
        "SeriesInstanceUID": identifier("series", series),
        "SeriesNumber": series,
        "ImageOrientationPatient": (steps / lengths[:, None]).round(7).ravel().tolist(),
        "PixelSpacing": lengths[::-1].round(7).tolist(),
        "SliceThickness": round(scan.thickness_mm, 4),
        "RescaleSlope": 1,
        "RescaleIntercept": LOWEST_HU,
    }
    for index, (hu, origin) in enumerate(zip(scan.hu, scan.origins_mm, strict=True)):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        for keyword, value in shared.items():
            setattr(dataset, keyword, value)
        dataset.SOPInstanceUID = identifier("slice", series, index)
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = origin.round(5).tolist()
        stored = np.ascontiguousarray(hu - LOWEST_HU, np.uint16)
        dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        yield dataset


def write_dicom(scan: Scan, folder: Source, patient: str = "phantom", series: int = 2) -> Path:
    """Write a series into a folder, and return the folder."""
    for dataset in slice_datasets(scan, patient, series):
        with write_whole(Path(folder, f"{series}-{dataset.InstanceNumber:04}.dcm")) as partial:
            dataset.save_as(partial, enforce_file_format=True)
    return Path(folder)
