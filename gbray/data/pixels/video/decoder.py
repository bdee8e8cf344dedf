"""Finding one frame in a compressed video stream, by decoding from the key frame before it.

Containers seek by time, and several of them inexactly. So the packets are listed once and then counted, and each is
given its frame's number in place of its time, which the decoder hands on to the frame.
"""

import heapq
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from gbray.core.errors import InputError
from gbray.data.limits import MAX_PIXELS, check_pixels, check_video_length
from gbray.data.pixels.images import NoPictureError

DAMAGED = "the video is damaged or cut short; copy or export it again"

_UNKNOWN_CODEC = "the video is compressed in a way that cannot be read; export it as H.264 in MP4"
_MOST_REORDERED = 16
"""How far H.264 and HEVC may store a frame from where it is shown."""
_HIDDEN = -1
_THREADS = 4
# With no protocol allowed, a container cannot have another file or a URL opened.
_NO_OTHER_FILES = {"protocol_whitelist": "none"}
_WITHIN_LIMITS = {"max_pixels": str(MAX_PIXELS)}
_HEADERS_ONLY = {"skip_frame": "all"}


class Start(NamedTuple):
    """A place to start decoding."""

    frame: int
    """The first that comes out right."""
    packet: int


@dataclass(frozen=True)
class Index:
    numbers: np.ndarray
    """Of each packet's frame, or -1 where the video was trimmed."""
    starts: list[Start]
    delay: int
    """Above 0 if the numbers are in stored order, as the file does not say in which order the frames are shown."""

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1


class Stream:
    """One pass over the packets of a file's first video track."""

    def __init__(self, file: BinaryIO, container: str) -> None:
        self._container = _open(file, container, _WITHIN_LIMITS)
        # A container and its tracks refer to each other, so the file would stay in memory until a garbage collection.
        weakref.finalize(self, self._container.close)
        self.track = _video_track(self._container)
        self.codec = self.track.codec_context
        if not self.codec.width:
            # FFmpeg forgets a size that it has refused.
            with _open(file, container, _HEADERS_ONLY) as headers:
                declared = _video_track(headers).codec_context
                check_pixels(declared.width, declared.height)
            raise InputError(DAMAGED)
        check_pixels(self.codec.width, self.codec.height)
        self.codec.options = dict(_WITHIN_LIMITS)
        check_video_length(self.track.frames)
        self.packets = (packet for packet in self._container.demux(self.track) if packet.size)

    def index(self) -> Index:
        """Reads all packets, and decodes none."""
        times, is_key, is_hidden = [], [], []
        for packet in self.packets:
            if packet.is_corrupt:
                raise InputError(DAMAGED)
            times.append(packet.pts or 0)
            is_key.append(packet.is_keyframe)
            is_hidden.append(packet.is_discard)
            check_video_length(len(times))
        if all(is_hidden):
            raise InputError(DAMAGED)
        keys = np.flatnonzero(is_key).tolist() or [0]
        # Only MP4 and MOV store when each frame is shown. For other containers FFmpeg guesses.
        is_timed = "mov" in self._container.format.name and times != sorted(times)
        order = np.argsort(times, kind="stable") if is_timed else np.arange(len(times))
        # What comes before the first key frame cannot be decoded.
        order = order[order.tolist().index(keys[0]) :]
        shown = order[~np.array(is_hidden)[order]]
        numbers = np.full(len(times), _HIDDEN)
        numbers[shown] = np.arange(len(shown))
        delay = _MOST_REORDERED if self.codec.has_b_frames and not is_timed else 0
        later = [Start(int(numbers[key]) + delay, key) for key in keys if 0 < numbers[key] < len(shown) - delay]
        return Index(numbers, [Start(0, keys[0]), *later], delay)


class Decoder:
    """Goes forward through a video, and leaps over the packets that it does not need."""

    def __init__(self, stream: Stream, index: Index) -> None:
        self._stream, self._index, self._codec = stream, index, stream.codec
        self._codec.thread_type, self._codec.thread_count = "AUTO", _THREADS
        self._fed, self._start = 0, index.starts[0]
        self._waiting: deque[av.VideoFrame] = deque()
        self._numbers: list[int] = []
        self._latest: av.VideoFrame | None = None
        self._has_ended = False
        self._skip_to(self._start.packet)
        # The first packet may hold a palette or parameters that all others rely on.
        self._feed(0)

    def frame(self, number: int, start: Start) -> av.VideoFrame | None:
        """None if that start does not lead to it. Where a packet has no picture, the one before it stays on show."""
        if self._fed < start.packet:
            self._codec.flush_buffers()
            self._waiting.clear()
            self._numbers.clear()
            self._latest, self._start = None, start
            self._skip_to(start.packet)
        while self._has_next(number) and self._numbers[0] <= number:
            reached = heapq.heappop(self._numbers)
            self._latest = self._waiting.popleft()
            if self._latest.is_corrupt and reached >= self._start.frame:
                raise InputError(DAMAGED)
            if reached == number:
                break
        return self._latest

    def _has_next(self, wanted: int) -> bool:
        """Frames come out in the order of showing, so the next one has the lowest number of those that wait."""
        while len(self._waiting) <= self._index.delay and not self._has_ended:
            self._feed(wanted)
        return bool(self._waiting)

    def _skip_to(self, packet: int) -> None:
        deque(islice(self._stream.packets, packet - self._fed), maxlen=0)
        self._fed = packet

    def _feed(self, wanted: int) -> None:
        packet = next(self._stream.packets, None)
        if packet is None:
            self._has_ended = True
        else:
            packet.pts = number = int(self._index.numbers[self._fed])
            self._fed += 1
            # H.264 marks the frames that no other is built from, which are about a third of them.
            is_spare = self._codec.name == "h264" and not self._index.delay and 0 < number < wanted - 1
            self._codec.skip_frame = "NONREF" if is_spare else "DEFAULT"
        for frame in self._codec.decode(packet):
            if frame.pts is not None and frame.pts != _HIDDEN:
                self._waiting.append(frame)
                heapq.heappush(self._numbers, frame.pts)


def _open(file: BinaryIO, container: str, options: dict[str, str]) -> av.container.InputContainer:
    file.seek(0)
    return av.open(file, "r", container, _NO_OTHER_FILES | options, metadata_errors="ignore")


def _video_track(container: av.container.InputContainer) -> av.VideoStream:
    tracks = [one for one in container.streams.video if av.stream.Disposition.attached_pic not in one.disposition]
    if not tracks and container.streams.audio:
        raise NoPictureError("the file holds sound and no video; leave it out")
    if not tracks:
        raise InputError(DAMAGED)
    if tracks[0].codec_context is None:
        raise InputError(_UNKNOWN_CODEC)
    return tracks[0]


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except (av.error.PatchWelcomeError, av.error.DecoderNotFoundError, av.error.NotImplementedError):
        raise InputError(_UNKNOWN_CODEC) from None
    except InputError:
        raise
    except (av.FFmpegError, ValueError, OverflowError):
        raise InputError(DAMAGED) from None
