"""From a study's `data` block to a checked data set."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.audit.copies import tie_copies
from gbray.data.dataset import DataError, Dataset, Problem
from gbray.data.formats.listing import list_entries
from gbray.data.opening import Opened, Opener
from gbray.data.patients import lacks_patients, name_patients
from gbray.data.pixels.depth import PER_FILE, Levels, Scale, common_levels
from gbray.data.source import NONE, Entry, Source

_LOCAL_READERS, _S3_READERS = 4, 8
_LEAST_SHARE_OF_SCALE, _MOST_SHARE_OF_SCALE = 1 / 16, 3
_CLIPPED = "the picture's bright parts become white on the data set's scale; export all pictures with the same depth"
_DARK = "the picture is nearly black on the data set's scale; export all pictures with the same depth"


def load_dataset(source: Source) -> Dataset:
    """Open and check every file. Raises DataError with all the errors at once."""
    listing = list_entries(source)
    if not listing.entries and not any(problem.severity == "error" for problem in listing.problems):
        raise _no_images(source)
    entries, problems = _with_usual_spellings(listing.entries)
    by_image = defaultdict(list)
    for entry in entries:
        by_image[entry.image if listing.made else _location(entry.image, listing.root)].append(entry)
    with ThreadPoolExecutor(_S3_READERS if storage.is_s3(listing.root) else _LOCAL_READERS) as pool:
        opener, first_scale = Opener(listing, source), source.pixel_scale or PER_FILE
        files = list(pool.map(lambda own: opener.open(own, first_scale), by_image.values()))
        scale = source.pixel_scale or _common_scale(files)
        if scale != first_scale:
            files = list(pool.map(lambda file: _on_scale(opener, file, scale), files))
    samples, unnamed = name_patients([file for file in files if file.samples], source.patient)
    samples, copies = tie_copies(sorted(samples, key=lambda one: (one.digest, one.patient, one.name)))
    problems += [*listing.problems, *(one for file in files for one in file.problems), *_unnamed_classes(files)]
    problems += [*unnamed, *copies, *_scale_remarks(files, scale)]
    errors = [problem for problem in problems if problem.severity == "error"]
    remarks = tuple(problem for problem in problems if problem.severity != "error")
    has_patients = source.patient != NONE and not lacks_patients(unnamed)
    dataset = Dataset(tuple(samples), has_patients, remarks, scale, listing.names_regions or bool(source.mask_classes))
    if errors:
        raise DataError(errors, dataset)
    if not samples:
        raise _no_images(source)
    return dataset


def _common_scale(files: Sequence[Opened]) -> Scale:
    """One for all deep files that declare none. Those that the data marks for testing have no say in it."""
    own = [file.own_levels for file in files if file.own_levels and file.samples and file.samples[0].split != "test"]
    return common_levels(own) if own else PER_FILE


def _on_scale(opener: Opener, file: Opened, scale: Scale) -> Opened:
    return file if file.own_levels in (None, scale) else opener.open(file.entries, scale)


def _scale_remarks(files: Sequence[Opened], scale: Scale) -> list[Problem]:
    levels = f"from {scale.black:g} to {scale.white:g}" if isinstance(scale, Levels) else "by its own values"
    scaled = f"the picture has more than 8 bits and declares no depth, so it is scaled {levels}"
    remarks = []
    for file in files:
        if file.own_levels:
            entry = file.entries[0]
            remarks.append(Problem(scaled, entry.image, entry.row, "note"))
            if isinstance(scale, Levels) and file.own_levels.white <= _LEAST_SHARE_OF_SCALE * scale.white:
                remarks.append(Problem(_DARK, entry.image, entry.row, "warning"))
            elif isinstance(scale, Levels) and file.own_levels.white > _MOST_SHARE_OF_SCALE * scale.white:
                remarks.append(Problem(_CLIPPED, entry.image, entry.row, "warning"))
    return remarks


def _no_images(source: Source) -> InputError:
    return InputError(f"{source.path} holds no images. Give a manifest, or a folder with one subfolder a class.")


def _location(name: str, root: str) -> str:
    try:
        return storage.resolve(name, root)
    except RuntimeError:  # It starts with ~ and no user's name. Reading it will say so.
        return name


def _with_usual_spellings(entries: list[Entry]) -> tuple[list[Entry], list[Problem]]:
    """Labels and sites that differ only in case or spacing take their commonest form."""
    notes = []
    for column in ("label", "site"):
        counts = Counter(" ".join(getattr(entry, column).split()) for entry in entries)
        usual = {tables.folded(value): value for value in sorted(counts, key=lambda value: (counts[value], value))}
        for index, entry in enumerate(entries):
            if (spelling := usual[tables.folded(getattr(entry, column))]) != getattr(entry, column):
                entries[index] = replace(entry, **{column: spelling})  # type: ignore[arg-type]
                notes.append(Problem(f"the {column} is read in its commonest spelling", entry.image, entry.row, "note"))
    return entries, notes


def _unnamed_classes(files: Sequence[Opened]) -> list[Problem]:
    values = sorted(set[str]().union(*(file.unnamed_values for file in files)))
    if len(values) < 2 or values == ["1", "255"]:
        return []
    example = ", ".join(f"'{value}': NAME" for value in values[:8])
    return [Problem(f'The masks hold several values. Give the class of each: data.mask_classes="{{{example}}}"')]
