"""DICOM stills and cine loops, as a viewer shows them."""

import io
import logging
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.filereader import read_dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, get_decoder

from gbray.data.images import NoPictureError, as_pixels
from gbray.data.limits import check_pixels, inflated_size
from gbray.errors import InputError

# pydicom quotes the values of malformed tags, and those must not reach a log.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").disabled = True

_META_START = 132
_MOST_INFLATED_BYTES = 2**28
_TWO_DIMENSIONAL = 1
_GREY_AND_COLOUR_BARS = (0x0D, 0x0E)
_REGION_CORNERS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class DicomFrames(Sequence[np.ndarray]):
    """Each frame is decoded when it is asked for, and none is kept."""

    def __init__(self, content: bytes) -> None:
        with _refusing():
            _check_deflated(content)
            tags = self._tags = pydicom.dcmread(io.BytesIO(content), force=True)
            if "PixelData" not in tags:
                if "Rows" in tags or "SOPClassUID" not in tags or "Image" in tags.SOPClassUID.name:
                    raise EOFError
                raise NoPictureError("the DICOM file holds no picture, but a report or an index; leave it out")
            self.width, self.height = int(tags.Columns), int(tags.Rows)
            self._count = tags.NumberOfFrames = max(1, int(tags.get("NumberOfFrames") or 1))
            check_pixels(self.width, self.height, self._count)
            self._syntax = tags.file_meta.get("TransferSyntaxUID") or _PLAIN_SYNTAXES[tags.original_encoding]  # type: ignore[index]
            tags.file_meta.TransferSyntaxUID = self._syntax
            self._decoder = _decoder(self._syntax)
            self.patient = str(tags.get("PatientID") or "").strip()
            self.region = _declared_region(tags)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._decode(one) for one in chosen] if isinstance(chosen, range) else self._decode(chosen)

    def _decode(self, index: int) -> np.ndarray:
        tags = self._tags
        with _refusing():
            if self._syntax.is_compressed and self._syntax != uid.RLELossless:
                self._check_stream(get_frame(tags.PixelData, index, number_of_frames=self._count))
            plugin = "pillow" if self._syntax == uid.JPEGBaseline8Bit else ""
            # The decoder turns YBR into RGB, so nothing after it may do so again.
            values, _ = self._decoder.as_array(tags, index=index, decoding_plugin=plugin)
            if tags.PhotometricInterpretation == "PALETTE COLOR":
                colours = apply_color_lut(values, tags)
                return as_pixels((colours >> 8).astype(np.uint8) if colours.max() > 255 else colours)
            if values.ndim == 3:
                return as_pixels(values)
            grey = _windowed(values, tags)
            return 255 - grey if tags.PhotometricInterpretation == "MONOCHROME1" else grey

    def _check_stream(self, stream: bytes) -> None:
        """A decoder believes the size in the stream, which may be far above that in the tags."""
        if self._syntax in uid.JPEG2000TransferSyntaxes or self._syntax == uid.JPEGBaseline8Bit:
            size = Image.open(io.BytesIO(stream), formats=("JPEG", "JPEG2000")).size
        else:
            import libjpeg

            found = libjpeg.get_parameters(stream)
            size = found["columns"], found["rows"]
        if size != (self.width, self.height):
            raise EOFError


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # pydicom and its decoders raise many kinds of error, whose messages may quote tags.
        raise InputError("the file is not a whole DICOM image; export it again") from None


def _check_deflated(content: bytes) -> None:
    """pydicom inflates such a file whole before it reads a tag."""
    file = io.BytesIO(content)
    file.seek(_META_START if content[128:_META_START] == b"DICM" else 0)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        size = inflated_size(memoryview(content)[file.tell() :], _MOST_INFLATED_BYTES, -zlib.MAX_WBITS)
        if size > _MOST_INFLATED_BYTES:
            raise InputError(f"the file unpacks to over {_MOST_INFLATED_BYTES >> 20} MiB; export it without deflation")


def _decoder(syntax: uid.UID) -> Any:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        decoder = None
    if decoder is None or not decoder.is_available:
        raise InputError("the DICOM file is compressed as video or in a rare way; export it uncompressed or as JPEG")
    return decoder


def _declared_region(tags: pydicom.Dataset) -> tuple[int, int, int, int] | None:
    """The box about all 2D views, which leaves out spectra, traces and colour bars. The tags include both ends."""
    corners = [
        [region.get(name) for name in _REGION_CORNERS]
        for region in tags.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and region.get("RegionDataType") not in _GREY_AND_COLOUR_BARS
    ]
    if not (whole := [one for one in corners if None not in one]):
        return None
    x0, y0, x1, y1 = zip(*whole, strict=True)
    return min(x0), min(y0), max(x1) + 1, max(y1) + 1


def _windowed(stored: np.ndarray, tags: pydicom.Dataset) -> np.ndarray:
    """Through the file's first window or lookup table. Without either, by the rule for any other image."""
    centre, width = (np.ravel(tags.get(name))[0] for name in ("WindowCenter", "WindowWidth"))
    if tags.get("VOILUTSequence"):
        return as_pixels(apply_voi(np.rint(apply_modality_lut(stored, tags)).astype(np.int32), tags))
    if centre is None or not width:
        return as_pixels(stored)
    values = apply_modality_lut(stored, tags).astype(np.float32) - float(centre)
    if tags.get("VOILUTFunction") == "SIGMOID":
        shares = (1 + np.tanh(2 * values / float(width))) / 2
    else:
        shares = (values + 0.5) / max(float(width) - 1, 1e-3) + 0.5
    return np.rint(shares.clip(0, 1) * 255).astype(np.uint8)
