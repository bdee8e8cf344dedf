"""Thirty-two frames of a 10-minute 1080p H.264 video, read by gbray and by OpenCV's VideoCapture with seeking.

The video has 30 frames and 3 to 4 Mbit a second. It is written twice: with a key frame every second, as recorders
write it, and every 250 frames, as x264 does by default. Each reader is timed in a fresh process, from opening the
file, and its memory is the peak of that whole process.
"""

import sys
import tempfile
import time
import zlib
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT, RATE, FRAMES, TAKEN = 1920, 1080, 30, 18_000, 32


def write_video(path, key_interval):
    """One group of pictures is encoded, and its packets are repeated. A scene with sensor noise pans and zooms."""
    import av

    random = np.random.default_rng(0)
    blotches = [cv2.resize(random.random((side, side, 3), np.float32), (2400, 1400)) for side in (8, 40, 300)]
    scene = (np.average(blotches, 0, [4, 2, 1]) * [255, 150, 130]).astype(np.uint8)
    noise = random.integers(0, 6, scene.shape, np.uint8)
    with av.open(f"{path}.part", "w", "mp4") as part:
        options = {"preset": "veryfast", "x264-params": f"keyint={key_interval}:scenecut=0:bitrate=4000"}
        track = part.add_stream("libx264", RATE, options, width=WIDTH, height=HEIGHT)
        for number in range(key_interval):
            view = cv2.getRotationMatrix2D((0, 0), 0, 1 + number / 2000) - [[0, 0, number], [0, 0, number / 2]]
            x, y = random.integers(0, 300, 2)
            picture = cv2.add(cv2.warpAffine(scene, view, (WIDTH, HEIGHT)), noise[y : y + HEIGHT, x : x + WIDTH])
            part.mux(track.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        part.mux(track.encode())
    with av.open(f"{path}.part") as part, av.open(path, "w", "mp4") as whole:
        track = whole.add_stream_from_template(part.streams.video[0])
        packets = [packet for packet in part.demux() if packet.size]
        for first in range(0, FRAMES, key_interval):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.is_keyframe = track, Fraction(1, RATE), packet.is_keyframe
                copy.pts, copy.dts = (first + int(at * packet.time_base * RATE) for at in (packet.pts, packet.dts))
                whole.mux(copy)


def measured(started, indices, frames):
    """Each frame is dropped after use, as when a data set is read."""
    sums = [zlib.crc32(np.ascontiguousarray(frame[::8, ::8])) for frame in frames]
    # getrusage would include the peak of the process that started this one.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    figures = {"seconds": time.perf_counter() - started[0], "cpu": time.process_time() - started[1]}
    return figures | {"mb": int(peak.split()[1]) * 1024 / 1e6, "indices": indices, "sums": sums}


def with_gbray(path, indices=None, in_memory=False):
    from gbray.data.pixels.scans import read_scan, read_video

    started = time.perf_counter(), time.process_time()
    with Path(path).open("rb") as file:
        scan = read_scan(file.read()) if in_memory else read_video(file)
        indices = indices or scan.spaced(TAKEN)
        return measured(started, indices, (scan.frames[index] for index in indices))


def as_data_set(path):
    """All that a study does with the file: its frames are also measured for the audit, and kept for the workers."""
    from gbray.data.loading import load_dataset
    from gbray.data.source import Source

    manifest = Path(path).with_name("manifest.csv")
    manifest.write_text(f"image,label,patient\n{Path(path).name},clip,1\n")
    started = time.perf_counter(), time.process_time()
    assert len(load_dataset(Source(path=str(manifest))).samples) == TAKEN
    return measured(started, [], ())


def with_opencv(path, indices):
    def read(index):
        player.set(cv2.CAP_PROP_POS_FRAMES, index)
        return cv2.cvtColor(player.read()[1], cv2.COLOR_BGR2RGB)

    started = time.perf_counter(), time.process_time()
    player = cv2.VideoCapture(path)
    return measured(started, indices, map(read, indices))


def main():
    # Imported here, so that the memory of the processes that are timed holds only what a reader needs.
    from benchmarks.common import in_fresh_process, meets, parse_arguments

    def run(name, function, **arguments):
        found = in_fresh_process("benchmarks.video", function, False, path=path, **arguments)
        print(f"  {name}: {found['seconds']:.2f} s, {found['cpu']:.2f} core-seconds, {found['mb']:.0f} MB", flush=True)
        return found

    even, met = [(2 * step + 1) * FRAMES // (2 * TAKEN) for step in range(TAKEN)], []
    for key_interval in (RATE,) if parse_arguments(__doc__).short else (RATE, 250):
        with tempfile.TemporaryDirectory() as scratch:
            write_video(path := f"{scratch}/video.mp4", key_interval)
            print(f"A key frame every {key_interval} frames, {Path(path).stat().st_size / 1e6:.0f} MB:")
            chosen = run("gbray, the frames that it chooses", "with_gbray")
            loaded = run("gbray, the same as a study's data", "as_data_set")
            held = run("gbray, the same with the file in memory", "with_gbray", in_memory=True)
            exact = run("gbray, exactly even frames", "with_gbray", indices=even)
            peer = run("OpenCV, exactly even frames", "with_opencv", indices=even)
        same = sum(one == other for one, other in zip(exact["sums"], peer["sums"], strict=True))
        print(f"  {same} of the {TAKEN} frames have the same pixels in both")
        met += [meets("5 s over gbray's time", 5 / max(one["seconds"] for one in (chosen, loaded, held)), 1)]
        met += [meets("500 MB over its memory", 500 / max(one["mb"] for one in (chosen, loaded, held)), 1)]
        met += [meets("OpenCV's time over gbray's, for the same frames", peer["seconds"] / exact["seconds"], 1)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
