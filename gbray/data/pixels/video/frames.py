"""Video files, as a player shows them."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, BinaryIO

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from gbray.core.errors import InputError
from gbray.data.limits import check_pixels, most_frames
from gbray.data.pixels.images import as_grey, colour_spread, has_colour
from gbray.data.pixels.video.decoder import DAMAGED, Decoder, Stream, refusing
from gbray.data.pixels.viewport import LARGEST_ASPECT

_FAINTEST_TINT = 3


class VideoFrames(Sequence[np.ndarray]):
    """Each frame is decoded when it is asked for. Going forward is cheap, and going back reads the file again."""

    def __init__(self, file: BinaryIO, container: str) -> None:
        """`container` is FFmpeg's name for it. No other is tried, as some are lists of further files to open."""
        self._file, self._container = file, container
        self._decoder: Decoder | None = None
        self._position, self._converter = 0, VideoReformatter()
        with refusing():
            stream = Stream(file, container)
            _check_whole(stream, file)
            self._index = stream.index()
            self._count = self._index.count
            self.key_frames = [start.frame for start in self._index.starts]
            """Those that are quickest to reach."""
            first = self._decoded(0)
            self._stored_size = first.width, first.height
            self._check_key_frames()
            self._orientation = _orientation(first)
            pixels = self._upright(first)
        self.height, self.width = pixels.shape[:2]
        wide = float(stream.track.sample_aspect_ratio or 1)
        aspect = wide if self._orientation[0] else 1 / wide
        self.aspect = aspect if 1 / LARGEST_ASPECT <= aspect <= LARGEST_ASPECT else 1
        """A pixel's height over its width."""
        self.is_turned = any(self._orientation)
        self._is_grey = not has_colour(pixels) and colour_spread(pixels).mean() < _FAINTEST_TINT

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._shown(one) for one in chosen] if isinstance(chosen, range) else self._shown(chosen)

    def _shown(self, index: int) -> np.ndarray:
        with refusing():
            frame = self._decoded(index)
            if (frame.width, frame.height) != self._stored_size:
                raise InputError("the video's frames change in size; export each part as a video of its own")
            pixels = self._upright(frame)
        # Compression tints grey a little, and differently in each frame. Doppler that comes on later keeps its colour.
        return as_grey(pixels) if self._is_grey and not has_colour(pixels) else pixels

    def _decoded(self, index: int) -> av.VideoFrame:
        # A decoder that has failed is not used again.
        decoder, self._decoder = self._decoder if index >= self._position else None, None
        nearest = bisect_right(self.key_frames, index) - 1
        # Some key frames only begin to build a picture up, and the start before them is needed.
        for start in self._index.starts[max(0, nearest - 1) : nearest + 1][::-1]:
            decoder = decoder or Decoder(Stream(self._file, self._container), self._index)
            if (frame := decoder.frame(index, start)) is not None:
                self._decoder, self._position = decoder, index
                return frame
            decoder = None
        raise InputError(DAMAGED)

    def _upright(self, frame: av.VideoFrame) -> np.ndarray:
        swaps, mirrors_x, mirrors_y = self._orientation
        pixels = self._converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        pixels = pixels.swapaxes(0, 1) if swaps else pixels
        return np.ascontiguousarray(pixels[:: -1 if mirrors_y else 1, :: -1 if mirrors_x else 1])

    def _check_key_frames(self) -> None:
        """To reach one frame may cost no more than to read a whole clip."""
        check_pixels(*self._stored_size)
        most = most_frames(*self._stored_size)
        if max(later - earlier for earlier, later in pairwise([*self.key_frames, self._count])) > most:
            raise InputError(
                f"the video has more than {most:,} frames between two key frames; "
                "export a shorter one, or with a key frame every few seconds"
            )


def _check_whole(stream: Stream, file: BinaryIO) -> None:
    """A file that was cut between two frames would pass for a shorter one."""
    position, size = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(8)
    file.seek(position)
    entries = stream.track.index_entries
    if head.startswith(b"RIFF"):
        declared = 8 + int.from_bytes(head[4:], "little")
    else:
        declared = entries[-1].pos + entries[-1].size if len(entries) else 0
    if declared > size:
        raise InputError(DAMAGED)


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether a player swaps the two axes, and then whether it mirrors x and y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    # A stored (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
