import io
import struct
from fractions import Fraction
from functools import cache
from itertools import accumulate

import av
import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from gbray.core.errors import InputError
from gbray.data import limits
from gbray.data.pixels.depth import BITS_IN_USE
from gbray.data.pixels.images import NoPictureError, UnknownFormatError
from gbray.data.pixels.scans import read_scan, read_video
from gbray.data.pixels.video import decoder as video_decoder

seeded = settings(max_examples=100, deadline=None, derandomize=True)
WIDTH, HEIGHT, BITS = 96, 64, 12
X264 = "scenecut=0:b-adapt=0:bframes=3"
KINDS = {
    "h264 in mp4": ("mp4", "libx264", {"x264-params": X264}),
    "h264 with open groups in mp4": ("mp4", "libx264", {"x264-params": f"{X264}:open-gop=1"}),
    "h264 with intra refresh in mp4": ("mp4", "libx264", {"x264-params": "scenecut=0:bframes=0:intra-refresh=1"}),
    "hevc in mov": ("mov", "libx265", {"x265-params": "log-level=none:scenecut=0:b-adapt=0:pools=none"}),
    "mpeg4 in mp4": ("mp4", "mpeg4", {"bf": "2"}),
    "h264 in avi": ("avi", "libx264", {"x264-params": X264}),
    "h264 with open groups in avi": ("avi", "libx264", {"x264-params": f"{X264}:open-gop=1"}),
    "mpeg4 in avi": ("avi", "mpeg4", {"bf": "2"}),
    "mpeg4 without b-frames in avi": ("avi", "mpeg4", {}),
    "mjpeg in avi": ("avi", "mjpeg", {}),
    "raw in avi": ("avi", "rawvideo", {}),
}


def numbered(number):
    """A grey picture with its number in stripes, over a texture that moves."""
    picture = np.roll(np.random.default_rng(0).integers(90, 160, (HEIGHT, WIDTH), np.uint8), number, 1)
    picture[:16] = np.repeat([220 if number >> bit & 1 else 30 for bit in range(BITS)], WIDTH // BITS)
    return picture


def number_of(frame):
    stripes = frame[4:12].reshape(8, BITS, -1).mean((0, 2))
    return sum(1 << bit for bit in range(BITS) if stripes[bit] > 125)


def encode(pictures, container="mp4", codec="libx264", options=None, *, times=None, prepare=None, gop=10):
    buffer = io.BytesIO()
    with av.open(buffer, "w", container) as file:
        track = file.add_stream(
            codec, 25, {"g": str(gop), "qmax": "4" if "mpeg" in codec or codec == "mjpeg" else "12", **(options or {})}
        )
        track.height, track.width = pictures[0].shape[:2]
        track.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if prepare:
            prepare(track)
        for picture, time in zip(pictures, times or range(len(pictures)), strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "gray" if picture.ndim == 2 else "rgb24")
            frame.pts = time
            file.mux(track.encode(frame))
        file.mux(track.encode())
    return buffer.getvalue()


def counting(count):
    return [numbered(number) for number in range(count)]


@cache
def clip(kind, count=75):
    return encode(counting(count), *KINDS[kind])


@cache
def played(content):
    return list(read_scan(content).frames)


def in_dicom(stream, syntax, fragments=1, **tags):
    file, buffer = pydicom.Dataset(), io.BytesIO()
    file.SOPClassUID, file.SOPInstanceUID = uid.VideoEndoscopicImageStorage, uid.generate_uid()
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = syntax
    file.Rows, file.Columns, file.PhotometricInterpretation = HEIGHT, WIDTH, "YBR_PARTIAL_420"
    file.add_new("PixelData", "OB", encapsulate([stream], fragments, has_bot=False))
    file.update(tags)
    file.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


@pytest.fixture
def fed(monkeypatch):
    """Grows by one with each packet that is decoded."""
    calls, feed = [], video_decoder.Decoder._feed
    monkeypatch.setattr(video_decoder.Decoder, "_feed", lambda self, wanted: calls.append(1) or feed(self, wanted))
    return calls


@pytest.mark.parametrize("kind", KINDS)
def test_a_video_gives_its_grey_frames_in_order_and_decodes_each_once(kind, fed):
    scan = read_scan(clip(kind))
    frames = list(scan.frames)
    assert [number_of(frame) for frame in frames] == list(range(75))
    assert np.abs(np.array(frames, int) - counting(75)).mean() < 6
    assert (scan.viewport.size, scan.changes) == ((WIDTH, HEIGHT), ())
    assert len(fed) <= 76


@pytest.mark.parametrize("kind", KINDS)
@settings(seeded, max_examples=15)
@given(indices=st.lists(st.integers(-75, 74), min_size=1, max_size=8))
def test_a_frame_is_the_same_by_whichever_way_it_is_reached(kind, indices):
    frames = read_scan(clip(kind)).frames
    for index in indices:
        assert np.array_equal(frames[index], played(clip(kind))[index])


@settings(seeded, max_examples=30)
@given(
    gaps=st.lists(st.integers(1, 40), min_size=1, max_size=40),
    gop=st.integers(1, 15),
    b_frames=st.integers(0, 5),
    container=st.sampled_from(["mp4", "mov", "avi"]),
    data=st.data(),
)
def test_frames_are_counted_and_not_timed_at_any_variable_rate(gaps, gop, b_frames, container, data):
    options = {"x264-params": f"b-adapt=0:bframes={b_frames}"}
    times = [time - gaps[0] for time in accumulate(gaps)]
    frames = read_scan(encode(counting(len(gaps)), container, options=options, times=times, gop=gop)).frames
    order = data.draw(st.permutations(range(len(gaps))))[:8]
    assert (len(frames), [number_of(frames[index]) for index in order]) == (len(gaps), order)


def test_a_trimmed_video_starts_where_a_player_starts_it():
    frames = read_scan(encode(counting(40), options={"x264-params": X264}, times=range(-13, 27))).frames
    assert [number_of(frame) for frame in frames] == list(range(13, 40))
    assert [number_of(frames[index]) for index in (20, 0, 7)] == [33, 13, 20]


@pytest.mark.parametrize(("kind", "most"), [("h264 in mp4", 20), ("h264 in avi", 50), ("mjpeg in avi", 6)])
def test_only_the_frames_after_the_nearest_key_frame_are_decoded(kind, most, fed):
    frames = read_scan(clip(kind, 1000)).frames
    fed.clear()
    assert [number_of(frames[index]) for index in (209, 555, 999)] == [209, 555, 999]
    assert len(fed) <= 3 * most


def test_the_spaced_frames_of_a_long_video_are_key_frames_and_of_a_short_one_are_even():
    scan = read_scan(clip("h264 in mp4", 1000))
    assert scan.spaced(3) == [170, 500, 830]
    assert scan.spaced(20) == list(range(25, 1000, 50))
    assert scan.spaced(5000) == list(range(1000))


def test_an_open_file_is_read_like_its_bytes(tmp_path):
    (tmp_path / "clip").write_bytes(clip("h264 in avi"))
    with (tmp_path / "clip").open("rb") as file:
        assert [number_of(frame) for frame in read_video(file).frames[60:3:-25]] == [60, 35, 10]


def test_a_palette_holds_for_frames_that_are_leapt_to():
    palette, buffer = np.zeros((256, 4), np.uint8), io.BytesIO()
    palette[:, 0], palette[:, 1:] = 255, np.arange(256)[::-1, None]
    with av.open(buffer, "w", "avi") as file:
        track = file.add_stream("rawvideo", 25, width=WIDTH, height=HEIGHT, pix_fmt="pal8")
        for picture in counting(30):
            file.mux(track.encode(av.VideoFrame.from_ndarray((255 - picture, palette), "pal8")))
    frames = read_scan(buffer.getvalue()).frames
    assert np.array_equal([frames[25], frames[15]], [numbered(25), numbered(15)])


@pytest.mark.parametrize("space", ["smpte170m", "bt709"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_colours_follow_the_matrix_and_range_that_the_video_declares(space, levels):
    red, blue = {"smpte170m": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[space]
    luma = np.dot([200, 60, 40], [red, 1 - red - blue, blue])
    chroma = np.array([(40 - luma) / (2 - 2 * blue), (200 - luma) / (2 - 2 * red)])
    values = [luma, *(128 + chroma)] if levels == "pc" else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    planes = np.repeat(np.rint(values), [32 * 32, 16 * 16, 16 * 16]).astype(np.uint8).reshape(48, 32)
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as file:
        options = {"x264-params": f"colormatrix={space}:fullrange={'on' if levels == 'pc' else 'off'}", "qp": "0"}
        track = file.add_stream("libx264", 25, options, width=32, height=32)
        file.mux(track.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")) + track.encode())
    assert read_scan(buffer.getvalue()).frames[0][16, 16].tolist() == pytest.approx([200, 60, 40], abs=3)


def test_a_faint_cast_leaves_a_video_grey_and_doppler_keeps_its_colour():
    pictures = [np.dstack([picture] * 3) for picture in counting(30)]
    pictures[10][30:50, 30:60, 0] += 10
    pictures[20][30:50, 30:60] = (230, 20, 20)
    frames = read_scan(encode(pictures, gop=1)).frames
    assert [index for index, frame in enumerate(frames) if frame.ndim == 3] == [20]
    assert frames[20][40, 45].tolist() == pytest.approx([230, 20, 20], abs=12)


@pytest.mark.parametrize(
    ("matrix", "shown", "aspect"),
    [
        ((0, 1, -1, 0), lambda picture: np.rot90(picture, -1), 2),
        ((0, -1, 1, 0), np.rot90, 2),
        ((-1, 0, 0, -1), lambda picture: np.rot90(picture, 2), 0.5),
        ((-1, 0, 0, 1), np.fliplr, 0.5),
        ((1, 0, 0, 1), np.asarray, 0.5),
    ],
)
def test_a_video_is_turned_and_stretched_as_its_file_asks(matrix, shown, aspect):
    wide = encode(counting(15), prepare=lambda track: setattr(track.codec_context, "sample_aspect_ratio", Fraction(2)))
    a, b, c, d = (value << 16 for value in matrix)
    start = wide.index(b"tkhd") + 44
    scan = read_scan(wide[:start] + struct.pack(">5i", a, b, 0, c, d) + wide[start + 20 :])
    assert np.abs(scan.frames[12].astype(int) - shown(numbered(12))).mean() < 6
    assert scan.viewport.aspect == aspect
    assert scan.viewport.size == ((64, 192) if aspect == 2 else (192, 64))


@pytest.mark.parametrize(
    ("syntax", "container", "codec"),
    [
        (uid.MPEG2MPML, "mpeg2video", "mpeg2video"),
        (uid.MPEG2MPML, "vob", "mpeg2video"),
        (uid.MPEG2MPHLF, "mpegts", "mpeg2video"),
        (uid.MPEG4HP41, "mp4", "libx264"),
        (uid.MPEG4HP41BDF, "mpegts", "libx264"),
        (uid.MPEG4HP41, "h264", "libx264"),
        (uid.HEVCMP51, "mp4", "libx265"),
        (uid.HEVCMP51, "hevc", "libx265"),
    ],
)
def test_video_inside_dicom_is_a_clip_with_the_files_patient_and_pixel_size(syntax, container, codec):
    options = KINDS["hevc in mov"][2] if codec == "libx265" else {"bf": "2"}
    stream = encode(counting(60), container, codec, options)
    scan = read_scan(in_dicom(stream, syntax, 3, PatientID="p7", PixelSpacing=[0.2, 0.1], NumberOfFrames=60))
    assert [number_of(scan.frames[index]) for index in range(59, 0, -7)] == list(range(59, 0, -7))
    assert [number_of(frame) for frame in scan.frames] == list(range(60))
    assert (scan.patient, scan.viewport.aspect, scan.viewport.spacing) == ("p7", 2, 0.1)


def test_a_model_of_format_1_reads_video_too():
    assert number_of(read_scan(in_dicom(clip("h264 in mp4"), uid.MPEG4HP41), BITS_IN_USE).frames[9]) == 9


def with_index_first(tmp_path):
    source = av.open(io.BytesIO(clip("h264 in mp4")))
    with source, av.open(tmp_path / "first.mp4", "w", options={"movflags": "faststart"}) as file:
        track = file.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = track
            file.mux(packet)
    return (tmp_path / "first.mp4").read_bytes()


def test_a_file_that_is_cut_short_is_refused_even_between_two_frames(tmp_path):
    for content in (clip("h264 in mp4"), with_index_first(tmp_path), clip("mjpeg in avi")):
        with av.open(io.BytesIO(content)) as file:
            between = [packet.pos + packet.size for packet in file.demux() if packet.size][40]
        for end in (between, between + 20, 40):
            with pytest.raises(InputError, match="damaged or cut short"):
                read_scan(content[:end])


def test_a_damaged_frame_is_refused_and_those_before_it_can_still_be_read():
    content = bytearray(clip("h264 in mp4"))
    with av.open(io.BytesIO(content)) as file:
        key = [packet for packet in file.demux() if packet.is_keyframe][4]
    content[key.pos + key.size // 2 : key.pos + key.size] = bytes(key.size - key.size // 2)
    frames = read_scan(bytes(content)).frames
    for index in (40, 44):
        with pytest.raises(InputError, match="damaged"):
            frames[index]
    assert [number_of(frames[index]) for index in (20, 65)] == [20, 65]


@seeded
@given(kind=st.sampled_from(["h264 in mp4", "mpeg4 in avi", "hevc in mov", "mjpeg in avi"]), data=st.data())
def test_damage_anywhere_gives_frames_or_a_plain_refusal(kind, data):
    content = bytearray(clip(kind, 12))
    # The headers are at the two ends.
    places = st.integers(12, 400) | st.integers(-1000, -1) | st.integers(12, len(content) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=6)):
        content[place] = value
    try:
        scan = read_scan(bytes(content))
        assert {frame.shape[1::-1] for frame in scan.frames} == {scan.viewport.frame}
    except InputError as error:
        assert "video" in str(error)


def test_what_cannot_be_read_is_refused_by_its_name():
    with pytest.raises(InputError, match="compressed in a way that cannot be read"):
        read_scan(clip("mjpeg in avi").replace(b"MJPG", b"QQQQ"))
    with pytest.raises(InputError, match="Matroska or WebM video"):
        read_scan(encode(counting(3), "matroska"))
    with pytest.raises(InputError, match="is MPEG video"):
        read_scan(encode(counting(3), "mpegts"))
    with pytest.raises(UnknownFormatError):
        read_scan(b"\0\0\0\x18ftypheic" + bytes(100))


def test_sound_alone_is_no_picture():
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as file:
        track, silence = file.add_stream("aac", 8000), av.AudioFrame("fltp", "stereo", 1024)
        silence.sample_rate = 8000
        for plane in silence.planes:
            plane.update(bytes(plane.buffer_size))
        file.mux(track.encode(silence) + track.encode())
    with pytest.raises(NoPictureError):
        read_scan(buffer.getvalue())


def test_a_list_of_other_files_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(clip("h264 in mp4"))
    playlist = b"ffconcat version 1.0\nfile other.mp4\n"
    for content in (playlist, in_dicom(playlist, uid.MPEG4HP41)):
        with pytest.raises(InputError):
            read_scan(content)


def test_frames_that_change_in_size_are_refused():
    parts = [encode([picture[:rows] for picture in counting(10)], "h264") for rows in (64, 48)]
    with pytest.raises(InputError, match="change in size"):
        list(read_scan(in_dicom(b"".join(parts), uid.MPEG4HP41)).frames)


def test_a_video_may_be_longer_than_a_clip_as_long_as_few_frames_are_used(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLIP_PIXELS", 40 * WIDTH * HEIGHT)
    scan = read_scan(clip("h264 in mp4"))
    scan.check_use(40)
    with pytest.raises(InputError, match=r"at most 40 frames .* use fewer"):
        scan.check_use(41)
    with pytest.raises(InputError, match=r"at most 40 frames .* shorter clips"):
        scan.check_use()
    with pytest.raises(InputError, match="more than 40 frames between two key frames"):
        read_scan(encode(counting(50), options={"x264-params": X264}, gop=50))


def test_sizes_are_checked_before_anything_is_decoded(monkeypatch, fed):
    content = bytearray(clip("raw in avi", 2))
    struct.pack_into("<2i", content, content.index(b"strf") + 12, 9000, 9000)
    with pytest.raises(InputError, match="million pixels"):
        read_scan(bytes(content))
    monkeypatch.setattr(limits, "MAX_VIDEO_FRAMES", 50)
    for long in (clip("h264 in mp4"), in_dicom(encode(counting(51), "h264"), uid.MPEG4HP41)):
        with pytest.raises(InputError, match="more than 50 frames"):
            read_scan(long)
    assert not fed


def test_real_clips_show_as_in_opencv(real_data):
    paths = sorted((real_data / "lung-clips").glob("*.mp4"))
    for path in paths:
        frames, player = read_scan(path.read_bytes()).frames, cv2.VideoCapture(str(path))
        assert len(frames) == player.get(cv2.CAP_PROP_FRAME_COUNT)
        assert len({frame.shape for frame in frames}) == 1
        for frame in frames:
            expected = cv2.cvtColor(player.read()[1], cv2.COLOR_BGR2GRAY if frame.ndim == 2 else cv2.COLOR_BGR2RGB)
            assert cv2.absdiff(frame, expected).mean() < 0.5
    assert len(paths) == 8
