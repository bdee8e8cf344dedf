"""From one file's entries to its samples: one for a still, and one for each chosen frame of a clip."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.data.audit.fingerprints import thumbnail
from gbray.data.audit.shortcuts import measure_traits
from gbray.data.columns import joined_cells
from gbray.data.dataset import Problem, Sample, Severity, pack_region
from gbray.data.files import read_limited
from gbray.data.formats.folders import SKIPPED
from gbray.data.marks import Marking
from gbray.data.pixels.crop import cropped
from gbray.data.pixels.depth import PER_FILE, Levels, Scale
from gbray.data.pixels.images import VIDEO_SUFFIXES, NoPictureError, UnknownFormatError, encode_png, has_colour
from gbray.data.pixels.masks import looks_like_mask
from gbray.data.pixels.scans import DEEP, WARNINGS, Scan, is_dicom, is_video, read_scan, read_video
from gbray.data.pixels.spool import Spool, SpoolError
from gbray.data.pixels.video.containers import HEAD_BYTES
from gbray.data.pixels.viewport import Viewport
from gbray.data.source import NONE, Entry, Listing, Source

_MISSING = "the {} file is missing; paths start at the folder of the manifest or annotation file, or at data.root"


@dataclass
class Opened:
    """One file. Until patients are named, its samples have a hash of its first picture for one."""

    entries: Sequence[Entry]
    samples: list[Sample] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    given: str = ""
    """The patient that its entries name."""
    tag: str = ""
    """The patient that its tags name."""
    unnamed_values: set[str] = field(default_factory=set)
    mixes_values: bool = False
    """Whether one of its masks holds several values, of which no option says what they mean."""
    looks_like_mask: bool = False
    own_levels: Levels | None = None
    """Those that its values suggest, if it is deep and declares none."""

    @property
    def lacks_file(self) -> bool:
        return any(problem.cause in (_MISSING.format("image"), _MISSING.format("mask")) for problem in self.problems)

    def remark(self, cause: str, severity: Severity, entry: Entry | None = None, detail: str = "") -> None:
        entry = entry or self.entries[0]
        if (problem := Problem(cause, entry.image, entry.row, severity, detail)) not in self.problems:
            self.problems.append(problem)


@dataclass(frozen=True)
class Reader:
    """Reads the images and masks that a listing names."""

    listing: Listing
    source: Source

    def scan(self, name: str, scale: Scale, files: ExitStack) -> tuple[Scan, bytes]:
        """With the file's content, unless it is a video on a disk. That may be huge, and is read in place."""
        is_on_disk = name not in self.listing.made and not storage.is_s3(self.listing.root)
        if name.lower().endswith(VIDEO_SUFFIXES) and is_on_disk:
            # Reading it whole, below, will name whatever is wrong with the path.
            with suppress(OSError, RuntimeError):
                if (path := Path(storage.resolve(name, self.listing.root))).is_file():
                    file = files.enter_context(path.open("rb"))
                    if is_video(file.read(HEAD_BYTES)):
                        return read_video(file), b""
        content = self.read(name, "image")
        return read_scan(content, scale), content

    def marking(self, viewport: Viewport) -> Marking:
        source = self.source
        classes = {} if source.mask_values else source.mask_classes or self.listing.mask_classes
        read = partial(self.read, role="mask")
        return Marking(viewport, classes, read, source.mask_values, source.mask_outlines == "fill")

    def read(self, name: str, role: str) -> bytes:
        try:
            if name in self.listing.made:
                return self.listing.made[name]
            return read_limited(storage.resolve(name, self.listing.root))
        except (FileNotFoundError, NotADirectoryError):
            cause = _MISSING.format(role)
        except InputError as error:
            cause = f"the {role} cannot be read: {error}"
        except (OSError, ValueError, RuntimeError) as error:
            cause = f"the {role} file cannot be read ({type(error).__name__}); check its path and permissions"
        raise InputError(cause)


@dataclass(frozen=True)
class Opener(Reader):
    spool: Spool = field(default_factory=Spool)

    def open(self, entries: Sequence[Entry], scale: Scale = PER_FILE) -> Opened:
        opened = Opened(entries)
        try:
            with ExitStack() as files:
                self._open(opened, scale, files)
        except SpoolError:
            raise
        except InputError as error:
            opened.problems.append(refusal(entries[0], error))
        if any(problem.severity == "error" for problem in opened.problems):
            opened.samples.clear()
        return opened

    def _open(self, opened: Opened, scale: Scale, files: ExitStack) -> None:
        entries = opened.entries
        opened.given, site = agreed(entries, "patient"), agreed(entries, "site")
        split = "" if self.source.columns.split.lower() == NONE else agreed(entries, "split")
        whole_scan, content = self.scan(entries[0].image, scale, files)
        scan = cropped(whole_scan, self.source.crop)
        opened.own_levels, viewport = scan.own_levels, scan.viewport.with_spacing(agreed(entries, "spacing") or None)
        # A DICOM file's tags go no further than this, and a worker needs no scale, crop or video decoder.
        keeps_file = not (is_dicom(content) or scan.key_frames or scan.own_levels or DEEP in scan.changes)
        keeps_file &= scan is whole_scan
        opened.tag, is_clip, first = scan.patient, len(scan.frames) > 1, ""
        for change in scan.changes:
            opened.remark(change, "warning" if change in WARNINGS else "note")
        for index, own in self._frames(scan, opened).items():
            whole = scan.frames[index]
            marking = self.marking(viewport)
            if not _mark(marking, own, opened):
                return
            pixels, regions = np.ascontiguousarray(viewport.cut(whole)), marking.whole_regions()
            region = np.any(list(regions.values()), 0) if regions else None
            picture = _hash(pixels)
            # What tells patients and copies apart must not move with the crop, nor a patient with the scale.
            uncropped = pixels if scan is whole_scan else np.ascontiguousarray(whole_scan.viewport.cut(whole))
            if not first:
                uncropped_picture = picture if scan is whole_scan else _hash(uncropped)
                first = hash_bytes(content) if scan.own_levels else uncropped_picture
            opened.looks_like_mask = not is_clip and looks_like_mask(whole)
            if not is_clip and is_mask_of_neighbour(entries[0], whole):
                raise InputError("the picture looks like a mask of the image beside it; name it NAME_mask")
            if pixels.min() == pixels.max():
                opened.remark("the picture is all one shade; check its export, or remove it", "warning")
            sample = Sample(
                name=f"{entries[0].image}#{index + 1}" if is_clip else entries[0].image,
                patient=first,
                label=marking.label(own),
                digest=picture if region is None else hash_bytes(picture.encode() + np.packbits(region).tobytes()),
                content=self.spool.add(content if keeps_file else encode_png(pixels)),
                marks=tuple(sorted(marking.marks)),
                masks={label: pack_region(own) for label, own in regions.items()},
                thumbnail=thumbnail(uncropped),
                split=split,
                site=site,
                ties=(f"clip {first}",) if is_clip else (),
                file=entries[0].image,
                traits=measure_traits(pixels),
                has_colour=has_colour(pixels),
                viewport=viewport,
                columns=joined_cells(own),
            )
            opened.samples.append(sample)

    def _frames(self, scan: Scan, opened: Opened) -> dict[int, list[Entry]]:
        """The frames to use, each with its entries. An entry without a frame number holds for the whole clip."""
        count, entries = len(scan.frames), opened.entries
        if count == 1:
            return {0: list(entries)}
        chosen = named_frames(entries, count)
        if not chosen:
            chosen = set(scan.spaced(self.source.frames))
            if len(chosen) < count:
                cause = f"the clip gives {len(chosen)} evenly spaced frames; data.frames sets how many"
                opened.remark(cause, "note", detail=f"of {count}")
        scan.check_use(len(chosen))
        if any((entry.masks or entry.box or entry.packed) and not entry.frame for entry in entries):
            opened.remark("one mask or box is used for all of the clip's frames; add a 'frame' column", "warning")
        return {index: [one for one in entries if one.frame in (None, index + 1)] for index in sorted(chosen)}


def refusal(entry: Entry, error: InputError) -> Problem:
    """A folder's file that turns out to be no image is only noted."""
    other_kinds = (NoPictureError, UnknownFormatError) if entry.maybe_other else NoPictureError
    if isinstance(error, other_kinds) and not entry.row:
        return Problem(SKIPPED, entry.image, severity="note")
    return Problem(str(error), entry.image, entry.row)


def is_mask_of_neighbour(entry: Entry, pixels: np.ndarray) -> bool:
    return entry.maybe_mask and (looks_like_mask(pixels) or len(np.unique(pixels)) <= 2)


def named_frames(entries: Sequence[Entry], count: int) -> set[int]:
    """The indices of those of a clip's `count` frames that its rows name."""
    named = {entry.frame - 1 for entry in entries if entry.frame}
    if max(named, default=0) >= count:
        raise InputError("the clip has fewer frames than the row's frame number; count them from 1")
    return named


def _hash(pixels: np.ndarray) -> str:
    return hash_bytes(str(pixels.shape).encode() + pixels.tobytes())


def _mark(marking: Marking, entries: Sequence[Entry], opened: Opened) -> bool:
    """Whether all of a frame's entries are sound. Each that is not is named with its own row."""
    is_sound = True
    for entry in entries:
        try:
            marking.add(entry)
        except InputError as error:
            opened.remark(str(error), "error", entry, ", ".join(entry.masks))
            is_sound = False
    for change in sorted(marking.changes):
        opened.remark(change, "note")
    for warning in sorted(marking.warnings):
        opened.remark(warning, "warning")
    opened.unnamed_values |= marking.unnamed_values
    opened.mixes_values |= marking.mixes_values
    return is_sound


def agreed(entries: Sequence[Entry], column: str) -> Any:
    values = {getattr(entry, column) for entry in entries} - {"", None}
    if len(values) > 1:
        fix = "list it on one side, or set data.columns.split=none" if column == "split" else "keep the right one"
        raise InputError(f"the image's rows disagree on its {column}; {fix}")
    return values.pop() if values else ""
