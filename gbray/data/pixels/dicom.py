"""DICOM stills and cine loops, as a viewer shows them."""

import io
import logging
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import generate_fragments, get_frame, parse_basic_offsets
from pydicom.filereader import read_dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing, get_decoder

from gbray.core.errors import InputError
from gbray.data.limits import check_pixels, inflated_size
from gbray.data.pixels.depth import BITS_IN_USE, Levels, Scale, choose_levels, in_bands, levels_of_depth, to_eight_bits
from gbray.data.pixels.dicom_geometry import declared_pixel_size, declared_region
from gbray.data.pixels.images import NoPictureError, as_pixels
from gbray.data.pixels.video.containers import mpeg_container, video_container

# pydicom quotes the values of malformed tags, and those must not reach a log.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").disabled = True

_META_START = 132
_MOST_INFLATED_BYTES = 2**28
_MOST_FRAMES_MEASURED = 8
_BARE_STREAMS = dict.fromkeys((uid.MPEG2MPML, uid.MPEG2MPMLF, uid.MPEG2MPHL, uid.MPEG2MPHLF), "mpegvideo")
_BARE_STREAMS |= dict.fromkeys((uid.HEVCMP51, uid.HEVCM10P51), "hevc")
_PLAIN_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


class DicomFile:
    """What the tags say of the picture, however that is stored."""

    def __init__(self, content: bytes) -> None:
        with _refusing():
            _check_deflated(content)
            tags = self.tags = pydicom.dcmread(io.BytesIO(content), force=True)
            if "PixelData" not in tags:
                if "Rows" in tags or "SOPClassUID" not in tags or "Image" in tags.SOPClassUID.name:
                    raise EOFError
                raise NoPictureError("the DICOM file holds no picture, but a report or an index; leave it out")
            self.width, self.height = int(tags.Columns), int(tags.Rows)
            self.syntax = tags.file_meta.get("TransferSyntaxUID") or _PLAIN_SYNTAXES[tags.original_encoding]  # type: ignore[index]
            tags.file_meta.TransferSyntaxUID = self.syntax
            self.is_video = self.syntax in uid.MPEGTransferSyntaxes
            self.patient = str(tags.get("PatientID") or "").strip()
            self.region = declared_region(tags)
            self.pixel_size = declared_pixel_size(tags, _group(tags, 0, "PixelMeasuresSequence"))
            self.has_burned_in_text = str(tags.get("BurnedInAnnotation") or "").strip().upper() == "YES"

    def video(self) -> tuple[bytes, str]:
        """The stream that the file wraps, and FFmpeg's name for its container."""
        with _refusing():
            fragments = io.BytesIO(self.tags.PixelData)
            parse_basic_offsets(fragments)
            stream = b"".join(generate_fragments(fragments))
        bare = _BARE_STREAMS.get(self.syntax, "h264")
        return stream, video_container(stream) or mpeg_container(stream) or bare


class DicomFrames(Sequence[np.ndarray]):
    """Each frame is decoded when it is asked for, and none is kept."""

    def __init__(self, file: DicomFile, scale: Scale) -> None:
        self._tags, self._syntax, self._scale = file.tags, file.syntax, scale
        self.width, self.height = file.width, file.height
        self.own_levels: Levels | None = None
        """Those that its values suggest, once a frame that declares no depth or window has been decoded."""
        with _refusing():
            self._count = self._tags.NumberOfFrames = max(1, int(self._tags.get("NumberOfFrames") or 1))
            check_pixels(self.width, self.height, self._count)
            self._decoder = _decoder(self._syntax)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._decode(one) for one in chosen] if isinstance(chosen, range) else self._decode(chosen)

    def _decode(self, index: int) -> np.ndarray:
        with _refusing():
            stored, kind = self.stored_values(index), self._tags.PhotometricInterpretation
            if kind == "PALETTE COLOR":
                colours = apply_color_lut(stored, self._tags)
                return as_pixels((colours >> self._spare_palette_bits).astype(np.uint8))
            if stored.ndim == 3:
                return as_pixels(self._by_depth(stored))
            grey = self._grey(stored, index)
            return 255 - grey if kind == "MONOCHROME1" else grey

    def stored_values(self, index: int) -> np.ndarray:
        if self._syntax.is_compressed and self._syntax != uid.RLELossless:
            self._check_stream(get_frame(self._tags.PixelData, index, number_of_frames=self._count))
        plugin = "pillow" if self._syntax == uid.JPEGBaseline8Bit else ""
        # The decoder turns YBR into RGB, so nothing after it may do so again.
        return self._decoder.as_array(self._tags, index=index, decoding_plugin=plugin)[0]

    def _grey(self, stored: np.ndarray, index: int) -> np.ndarray:
        """Through the frame's first lookup table or window, or else by its depth."""
        rescale = self._group(index, "PixelValueTransformationSequence")
        voi = self._group(index, "FrameVOILUTSequence")
        if voi.get("VOILUTSequence"):
            values = np.rint(apply_modality_lut(stored, rescale)).astype(np.int32)
            if self._scale == BITS_IN_USE:
                return to_eight_bits(apply_voi(values, voi), None)
            return self._looked_up(values, voi.VOILUTSequence[0])
        if window := _eight_bit_window(voi):
            return in_bands(stored, lambda band: apply_windowing(apply_modality_lut(band, rescale), window))
        return self._by_depth(stored)

    def _group(self, index: int, name: str) -> pydicom.Dataset:
        return self._tags if self._scale == BITS_IN_USE else _group(self._tags, index, name)

    def _looked_up(self, values: np.ndarray, table: pydicom.Dataset) -> np.ndarray:
        entries, first, bits = table.LUTDescriptor
        # pydicom indexes a table with the type of its entries, which wraps around if that is too narrow.
        wide = pydicom.Dataset()
        wide.add_new("LUTDescriptor", "SS" if first < 0 else "US", [entries, first, 16])
        wide.add(table["LUTData"])
        voi = pydicom.Dataset()
        voi.file_meta, voi.VOILUTSequence = self._tags.file_meta, [wide]
        return to_eight_bits(apply_voi(values, voi), levels_of_depth(bits))

    def _by_depth(self, stored: np.ndarray) -> np.ndarray:
        is_plain = stored.dtype == np.uint8 and self._tags.BitsStored >= 8
        return stored if is_plain else to_eight_bits(stored, self._levels)

    @cached_property
    def _levels(self) -> Levels | None:
        """The same for all frames. Sixteen bits of sixteen declare nothing, as many scanners put 12 in them."""
        tags = self._tags
        if self._scale != BITS_IN_USE and tags.BitsStored < max(tags.BitsAllocated, 16):
            return levels_of_depth(tags.BitsStored, tags.PixelRepresentation == 1)
        indices = np.unique(np.linspace(0, self._count - 1, _MOST_FRAMES_MEASURED, dtype=int)).tolist()
        levels, self.own_levels = choose_levels(map(self.stored_values, indices), self._scale)
        return levels

    @cached_property
    def _spare_palette_bits(self) -> int:
        """Palettes that declare 16 bits often hold 8."""
        every_value = np.arange(2 ** min(self._tags.BitsStored, 16), dtype=np.uint16)
        return 8 if apply_color_lut(every_value, self._tags).max() > 255 else 0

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


def _group(tags: pydicom.Dataset, index: int, name: str) -> pydicom.Dataset:
    """An enhanced file's functional group for one frame, else that for all frames, else the file's own tags."""
    per_frame = tags.get("PerFrameFunctionalGroupsSequence") or []
    shared = tags.get("SharedFunctionalGroupsSequence") or []
    for groups in (*per_frame[index : index + 1], *shared):
        if groups.get(name):
            return groups.get(name)[0]
    return tags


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
        raise InputError("the DICOM file is compressed in a rare way; export it uncompressed or as JPEG")
    return decoder


def _eight_bit_window(voi: pydicom.Dataset) -> pydicom.Dataset | None:
    """The first window, among tags that make pydicom map it onto 0 to 255."""
    centre, width = (np.ravel(voi.get(name))[0] for name in ("WindowCenter", "WindowWidth"))
    if centre is None or not width or width < 0:
        return None
    function = voi.get("VOILUTFunction")
    if function not in ("SIGMOID", "LINEAR_EXACT"):
        function = "LINEAR" if width >= 1 else "LINEAR_EXACT"
    window = pydicom.Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.WindowCenter, window.WindowWidth, window.VOILUTFunction = float(centre), float(width), function
    return window
