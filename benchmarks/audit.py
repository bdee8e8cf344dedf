"""`gbray check` on busi, and on ten times as many images: its turned, mirrored and inverted forms."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.common import BIN, data_folder, meets, parse_arguments


def forms(image, is_mask):
    inverted = image if is_mask else ImageOps.invert(image)
    return [image, *map(image.transpose, Image.Transpose), inverted, ImageOps.mirror(inverted)]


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
    print(f"busi: {small[0]:.1f} s, {small[1]:.0f} MB. {times} times as much: {large[0]:.1f} s, {large[1]:.0f} MB")
    met = [meets("5 s over busi's time", 5 / small[0], 1)]
    met += [
        meets(f"Size over {name}", times * a / b, 1)
        for name, a, b in zip(("time", "memory"), small, large, strict=True)
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
