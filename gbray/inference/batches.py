"""The files in small batches, each of which a worker can do alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.formats.folders import split_suffix
from gbray.data.formats.unlabelled import list_images
from gbray.data.loading import by_image
from gbray.data.locating import location, relocate
from gbray.data.opening import Reader
from gbray.data.pixels.images import VIDEO_SUFFIXES
from gbray.data.source import Entry, Listing, Source
from gbray.data.tables import folded

_FILES_A_BATCH = 16
_LOOKERS = 8


@dataclass(frozen=True)
class File:
    entries: Sequence[Entry]
    stem: str
    """What its picture and its mask are called. No other file has the same."""


@dataclass(frozen=True)
class Batch:
    files: Sequence[File]
    reader: Reader

    def with_contents(self) -> "Batch":
        """For a worker that cannot see this machine's disk."""
        contents = {}
        for name in _names([entry for file in self.files for entry in file.entries]):
            # The worker will fail to read it too, and say why.
            with suppress(InputError):
                contents[name] = self.reader.read(name, "image")
        return replace(self, reader=replace(self.reader, listing=replace(self.reader.listing, made=contents)))


def find_images(source: Source, with_regions: bool) -> Listing:
    """With a manifest's paths put right where a study would put them right."""
    listing = list_images(source, with_regions)
    written = _names([entry for entry in listing.entries if entry.row]) - set(listing.made)
    with ThreadPoolExecutor(_LOOKERS) as pool:
        if all(pool.map(lambda name: storage.exists(location(name, listing.root)), written)):
            return listing
    entries, problems = relocate(listing.entries, listing.root)
    ambiguous = [problem for problem in problems if problem.severity == "error"]
    return replace(listing, entries=entries, problems=listing.problems + ambiguous)


def make_batches(listing: Listing, source: Source) -> list[Batch]:
    """In the listing's order. A video is much work, so it ends its batch."""
    groups: list[list[File]] = [[]]
    for file in _files(listing):
        groups[-1].append(file)
        if len(groups[-1]) == _FILES_A_BATCH or file.entries[0].image.lower().endswith(VIDEO_SUFFIXES):
            groups.append([])
    return [Batch(files, Reader(_part(listing, files), source)) for files in groups if files]


def _files(listing: Listing) -> Iterator[File]:
    taken = set[str]()
    for entries in by_image(listing.entries, listing):
        # A manifest's path may start anywhere, and what is written must stay inside `--out`.
        parts = [part for part in entries[0].image.removeprefix("s3://").split("/") if part not in ("", ".", "..")]
        plain = split_suffix("/".join(parts))[0].replace("#", "_")
        stems = chain([plain], (f"{plain}-{number}" for number in count(2)))
        stem = next(stem for stem in stems if folded(stem) not in taken)
        taken.add(folded(stem))
        yield File(entries, stem)


def _part(listing: Listing, files: Sequence[File]) -> Listing:
    entries = [entry for file in files for entry in file.entries]
    made = {name: listing.made[name] for name in _names(entries) if name in listing.made}
    return replace(listing, entries=entries, problems=[], made=made)


def _names(entries: Sequence[Entry]) -> set[str]:
    return {name for entry in entries for name in (entry.image, *entry.masks)}
