"""From one of the user's files to its readings, by its hash."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gbray.core.errors import InputError
from gbray.data.dataset import Problem
from gbray.data.locating import location
from gbray.data.opening import Opened, Opener
from gbray.data.pixels.scans import read_scan
from gbray.models.model import Model
from gbray.review.annotations import Annotator
from gbray.review.checks import checked, labels_of
from gbray.review.frames import Frames
from gbray.review.inventory import Listed
from gbray.review.opinions import Opinion, opinion_of
from gbray.review.reading import Extent, Reading
from gbray.review.versions import Versions

Status = Literal["used", "held back", "superseded", "unmatched"]

_FILES_AT_ONCE = 4


class Outcome(NamedTuple):
    reading: Reading
    status: Status
    reason: str = ""


@dataclass
class Matched:
    """One file. It is opened only if the data annotates it or a reader has seen it."""

    listed: Listed
    path: str
    sha256: str = ""
    opened: Opened | None = None
    frames: Frames | None = None
    opinions: list[Opinion] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    """Faults of the data, and not of a reading."""

    @property
    def name(self) -> str:
        """As the data gives it."""
        return self.listed.entries[0].image

    @property
    def is_in_manifest(self) -> bool:
        return bool(self.frames and self.frames.labelled)


def match_files(
    files: Sequence[Listed], opener: Opener, model: Model, versions: Versions, readings: Sequence[Reading]
) -> list[Matched]:
    by_hash = defaultdict(list)
    for reading in readings:
        by_hash[reading.image_sha256].append(reading)
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return list(pool.map(_Matcher(opener, model, versions, by_hash).match, files))


@dataclass(frozen=True)
class _Matcher:
    opener: Opener
    model: Model
    versions: Versions
    readings: Mapping[str, Sequence[Reading]]
    """By the image's hash, the oldest first."""

    def match(self, listed: Listed) -> Matched:
        first = listed.entries[0]
        matched = Matched(listed, location(first.image, self.opener.listing.root))
        try:
            self._match(matched, self.opener.read(first.image, "image"))
        except InputError as error:
            matched.errors.append(Problem(str(error), first.image, first.row))
        return matched

    def _match(self, matched: Matched, content: bytes) -> None:
        entries, source = matched.listed.entries, self.opener.source
        matched.sha256 = hashlib.sha256(content).hexdigest()
        readings = self.readings.get(matched.sha256, ())
        if not (readings or matched.listed.is_annotated):
            return
        # With the content at hand, the file is not fetched a second time.
        listing = replace(self.opener.listing, made={**self.opener.listing.made, entries[0].image: content})
        scale = source.pixel_scale or self.model.card.pixel_scale
        opened = matched.opened = replace(self.opener, listing=listing).open(entries, scale)
        matched.errors = [problem for problem in opened.problems if problem.severity == "error"]
        if not opened.samples:
            return
        is_clip = opened.samples[0].clip is not None
        scan = read_scan(content, scale) if is_clip else None
        annotator = Annotator(self.model, self.opener, opened.samples[0].viewport)
        frames = matched.frames = Frames(annotator, scan.spaced(source.frames) if scan else [])
        frames.add_data(entries, matched.listed.is_annotated)
        width, height = annotator.viewport.frame
        self._read(
            matched, readings, content, Extent(width=width, height=height, frames=len(scan.frames) if scan else 1)
        )
        current = _current(matched.opinions)
        matched.outcomes += [Outcome(one.reading, "superseded") for one in matched.opinions if one not in current]
        for opinion, reason in frames.apply(current):
            matched.outcomes.append(Outcome(opinion.reading, "held back" if reason else "used", reason))

    def _read(self, matched: Matched, readings: Sequence[Reading], content: bytes, extent: Extent) -> None:
        """The service checked none of format 1, and no marks of an image that it got only the hash of."""
        for reading in readings:
            try:
                model = self.versions[reading.version]
                with self.versions.lock:
                    opinion = opinion_of(checked(reading, model.card, extent), model, content)
                if opinion.label and opinion.label not in labels_of(self.model.card):
                    raise InputError(f"the model no longer has the class '{opinion.label}'")
                matched.opinions.append(opinion)
            except InputError as error:
                matched.outcomes.append(Outcome(reading, "held back", str(error)))


def _current(opinions: Sequence[Opinion]) -> list[Opinion]:
    """Of a named reader's readings of one frame under several versions, only the latest counts."""

    def supersedes(later: Opinion, earlier: Opinion) -> bool:
        new, old = later.reading, earlier.reading
        if not new.reader or new.reader_key != old.reader_key:
            return False
        if new.frame == old.frame:
            return new.time.timestamp() > old.time.timestamp()
        # A frame's own reading outranks that of the clip whose finding lies on it.
        return old.frame is None and earlier.frame == new.frame and later.label != ""

    return [one for one in opinions if not any(supersedes(other, one) for other in opinions)]
