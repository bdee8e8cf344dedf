"""From a study's `data` block to a checked data set."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.audit.copies import tie_copies
from gbray.data.dataset import DataError, Dataset, Problem
from gbray.data.formats.listing import list_entries
from gbray.data.labels import stray_labels, with_usual_spellings
from gbray.data.locating import location, relocate
from gbray.data.opening import Opened, Opener
from gbray.data.patients import lacks_patients, name_patients
from gbray.data.pixels.depth import PER_FILE, Levels, Scale, common_levels
from gbray.data.source import NONE, Entry, Listing, Source

_LOCAL_READERS, _S3_READERS = 4, 8
_LEAST_SHARE_OF_SCALE, _MOST_SHARE_OF_SCALE = 1 / 16, 3
_CLIPPED = "the picture's bright parts become white on the data set's scale; export all pictures with the same depth"
_DARK = "the picture is nearly black on the data set's scale; export all pictures with the same depth"
_A_MASK = (
    "the picture looks like a mask, and is listed as an image; give it its image's name in a folder of masks, "
    "move it to the manifest's mask column, or remove it"
)
_ONLY_MASKS = "Nearly every picture looks like a mask. Check that the data names the images, and not their masks."
_MOSTLY = 0.9


def load_dataset(source: Source) -> Dataset:
    """Open and check every file. Raises DataError with all the errors at once."""
    listing = list_entries(source)
    if not listing.entries and not any(problem.severity == "error" for problem in listing.problems):
        raise _no_images(source)
    entries, problems = with_usual_spellings(listing.entries)
    problems += stray_labels(entries)
    with ThreadPoolExecutor(_S3_READERS if storage.is_s3(listing.root) else _LOCAL_READERS) as pool:
        opener, first_scale = Opener(listing, source), source.pixel_scale or PER_FILE
        files, respelled = _open_all(entries, opener, first_scale, pool)
        scale = source.pixel_scale or _common_scale(files)
        if scale != first_scale:
            files = list(pool.map(lambda file: _on_scale(opener, file, scale), files))
    problems += [*respelled, *_refuse_masks(files)]
    samples, unnamed = name_patients([file for file in files if file.samples], source.patient)
    samples, copies = tie_copies(sorted(samples, key=lambda one: (one.digest, one.patient, one.name)))
    problems += [*listing.problems, *(one for file in files for one in file.problems), *unnamed_values(files)]
    problems += [*unnamed, *copies, *_scale_remarks(files, scale)]
    if source.mask_values and samples and not any(sample.marks for sample in samples):
        problems.append(Problem("No mask holds a value of data.mask_values. Leave it out to see which they hold."))
    errors = [problem for problem in problems if problem.severity == "error"]
    remarks = tuple(problem for problem in problems if problem.severity != "error")
    has_patients = source.patient != NONE and not lacks_patients(unnamed)
    names_regions = listing.names_regions or bool(source.mask_classes)
    has_labels = names_regions or any(entry.label or not entry.row for entry in entries)
    dataset = Dataset(tuple(samples), has_patients, remarks, scale, names_regions, has_labels, source.crop)
    if errors:
        raise DataError(errors, dataset)
    if not samples:
        raise _no_images(source)
    return dataset


def _open_all(entries: list[Entry], opener: Opener, scale: Scale, pool: Executor) -> tuple[list[Opened], list[Problem]]:
    """The disk is searched only once a file is missing, so that data with sound paths costs no listing."""
    files = list(pool.map(lambda own: opener.open(own, scale), by_image(entries, opener.listing)))
    if not any(file.lacks_file for file in files):
        return files, []
    entries, problems = relocate(entries, opener.listing.root)
    done = {tuple(file.entries): file for file in files}
    again = pool.map(lambda own: done.get(tuple(own)) or opener.open(own, scale), by_image(entries, opener.listing))
    return list(again), problems


def by_image(entries: list[Entry], listing: Listing) -> list[list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.image if listing.made else location(entry.image, listing.root)].append(entry)
    return list(grouped.values())


def _refuse_masks(files: Sequence[Opened]) -> list[Problem]:
    """Takes the masks from among the images. A data set of nothing but drawings may be meant, and gets a warning."""
    usable = [file for file in files if file.samples]
    masks = [file for file in usable if file.looks_like_mask]
    if len(masks) > _MOSTLY * len(usable):
        return [Problem(_ONLY_MASKS, severity="warning")]
    for file in masks:
        file.remark(_A_MASK, "error")
        file.samples.clear()
    return []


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


def unnamed_values(files: Sequence[Opened]) -> list[Problem]:
    """Under a label, a mask's one value may be any. Without labels, values that differ between masks are classes."""
    values = sorted(set[str]().union(*(file.unnamed_values for file in files)), key=lambda value: (len(value), value))
    unlabelled = set[str]().union(*(file.unnamed_values for file in files if not file.entries[0].label))
    if not any(file.mixes_values for file in files) and (len(unlabelled) < 2 or unlabelled == {"1", "255"}):
        return []
    listed = ", ".join(values[:20]) + (" and more" if len(values) > 20 else "")
    classes = ", ".join(f"'{value}': NAME" for value in values[:20])
    cause = (
        f"The masks hold several values: {listed}. Say which of them are the region, as in "
        f"data.mask_values=\"['{values[0]}']\". "
        f'Or give the class of each, with none for background: data.mask_classes="{{{classes}}}"'
    )
    return [Problem(cause)]
