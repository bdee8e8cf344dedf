"""`gbray check` on busi, and on ten times as many images: its turned, mirrored and inverted forms.

The turned and mirrored ones are found as copies. Then on 400 and on 4,000 near copies of one of its pictures.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.common import BIN, data_folder, meets, parse_arguments


def forms(image, is_mask):
    inverted = image if is_mask else ImageOps.invert(image)
    return [image, *map(image.transpose, Image.Transpose), inverted, ImageOps.mirror(inverted)]


def write_near_copies(picture, folder, count):
    """Each with its own noise, beside a few other pictures that make a second class and a split possible."""
    random, pixels = np.random.default_rng(0), np.asarray(Image.open(picture).convert("L").resize((160, 128)))
    for label in ("copies", "others"):
        Path(folder, label).mkdir(parents=True)
    for number in range(count):
        noisy = (pixels + random.normal(0, 2, pixels.shape)).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(Path(folder, "copies", f"{number}.png"), compress_level=1)
    for number in range(20):
        other = random.integers(0, 256, pixels.shape, np.uint8)
        Image.fromarray(other).save(Path(folder, ("copies", "others")[number % 2], f"other {number}.png"))


def check(folder, out):
    """Seconds, and the peak of memory in MB."""
    started = time.perf_counter()
    line = [BIN / "gbray", "check", folder, "data.patient=none", "--out", out]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The check failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def main():
    times, busi = 3 if parse_arguments(__doc__).short else 10, data_folder("busi")
    with tempfile.TemporaryDirectory() as scratch:
        for file in busi.glob("*/*.png"):
            Path(scratch, "large", file.parent.name).mkdir(parents=True, exist_ok=True)
            for number, form in enumerate(forms(Image.open(file), "_mask" in file.name)[:times]):
                form.save(Path(scratch, "large", file.parent.name, f"{number} {file.name}"), compress_level=1)
        small, large = (check(folder, f"{scratch}/out") for folder in (busi, f"{scratch}/large"))
        picture = min(file for file in busi.glob("*/*.png") if "_mask" not in file.name)
        for count in (400, 400 * times):
            write_near_copies(picture, f"{scratch}/{count}", count)
        few, many = (check(f"{scratch}/{count}", f"{scratch}/out")[0] for count in (400, 400 * times))
    print(f"400 near copies: {few:.1f} s. {400 * times:,} of them: {many:.1f} s")
    print(f"busi: {small[0]:.1f} s, {small[1]:.0f} MB. {times} times as much: {large[0]:.1f} s, {large[1]:.0f} MB")
    met = [meets("5 s over busi's time", 5 / small[0], 1)]
    met += [
        meets(f"Size over {name}", times * a / b, 1)
        for name, a, b in zip(("time", "memory"), small, large, strict=True)
    ]
    met += [meets("Near copies over time", times * few / many, 1)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
