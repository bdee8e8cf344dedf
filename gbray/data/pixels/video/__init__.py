"""MP4, MOV, AVI and the video inside DICOM files."""
