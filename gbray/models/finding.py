"""A region of interest that a segmenter or a detector finds, in place of one that somebody draws."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gbray.core.hashing import hash_bytes
from gbray.data.dataset import Mark, Sample, pack_region
from gbray.data.pixels.images import region_boxes, without_specks
from gbray.tasks.outputs import Output
from gbray.tasks.outputs.regions import Part, union


def parts_of(finding: Output, classes: Collection[str]) -> list[Part]:
    return [part for part in finding.parts if part.label in classes]


def found_region(finding: Output, classes: Collection[str]) -> np.ndarray | None:
    """As a caller's mask would be read. None if it has nothing of these classes."""
    parts = parts_of(finding, classes)
    return without_specks(union(parts, finding.viewport.frame[::-1])) if parts else None


def with_found_region(sample: Sample, finding: Output, classes: Collection[str]) -> Sample | None:
    """The sample as if the region that was found had been its mask."""
    region = found_region(finding, classes)
    if region is None:
        return None
    marks = tuple(sorted(Mark(box, sample.label) for box in region_boxes(region)))
    digest = hash_bytes(sample.digest.encode() + np.packbits(region).tobytes())
    return replace(sample, marks=marks, masks={sample.label: pack_region(region)}, digest=digest)
