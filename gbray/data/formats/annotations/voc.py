"""Pascal VOC: an XML file for each image, lists of each side's images, and masks with a map of their colours."""

import math
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from gbray.core.errors import InputError
from gbray.data.dataset import Box, Problem
from gbray.data.files import read_text
from gbray.data.formats.annotations.shapes import MALFORMED, bounds, with_box, with_polygon
from gbray.data.formats.annotations.sidecars import Sidecars, match_by_name, read_sidecars, without_lone_side
from gbray.data.formats.folders import has_image_name, read_folders, split_suffix
from gbray.data.formats.folders.names import side_of
from gbray.data.pixels.masks import BACKGROUND, parse_mask_value
from gbray.data.source import Entry, Listing, Source

_LISTS = re.compile(r"(^|/)ImageSets/(Main|Segmentation)/[^/]+\.txt$")
_OTHER_PICTURES = re.compile(r"(^|/)(Segmentation[A-Z]\w+|AnnotationsVisualization)/")
_MASKS = re.compile(r"(^|/)SegmentationClass/")
_UNNAMED_MASKS = (
    "The masks in SegmentationClass are not used, as nothing names their classes. "
    "To use them in the place of the boxes, set data.mask_classes."
)


def is_voc(text: str) -> bool:
    return bool(re.search(r"<annotation[\s>]", text) and re.search(r"<(size|object|filename)>", text))


def has_voc_masks(names: Sequence[str]) -> bool:
    return any(map(_MASKS.search, names)) and any("JPEGImages/" in name for name in names)


def read_voc(files: Sequence[str], names: Sequence[str], root: str, source: Source) -> Listing:
    """`files` are the XML files, which an export of only masks lacks."""
    lists = [name for name in names if _LISTS.search(name)]
    masks = [name for name in names if _MASKS.search(name) and has_image_name(name)]
    maps = [name for name in names if posixpath.basename(name) in ("labelmap.txt", "class_names.txt")]
    others = [name for name in names if not (_OTHER_PICTURES.search(name) or name in (*lists, *maps))]
    classes = _mask_classes(f"{root}/{maps[0]}") if masks and maps else {}
    if not files:
        by_masks = source.model_copy(update={"mask_classes": source.mask_classes or classes})
        listing = read_folders([*others, *masks], root, by_masks)
    else:
        listing = read_sidecars(Sidecars("Pascal VOC", files, parse_voc), others, root, source)
        if classes or source.mask_classes or source.mask_values:
            listing = replace(listing, entries=_with_masks(listing, masks))
        elif masks:
            listing.problems.append(Problem(_UNNAMED_MASKS, severity="warning"))
    entries = without_lone_side(_with_sides(listing.entries, lists, root))
    return replace(listing, entries=entries, mask_classes=classes, names_regions=listing.names_regions or bool(classes))


def parse_voc(text: str, image: Entry) -> list[Entry | Problem]:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        document = ElementTree.fromstring(text, forbid_dtd=True)
        width, height = (int(float(document.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
        image = replace(image, size=(width, height) if width and height else None)
        return [_mark(image, found) for found in document.findall("object")] or [image]
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError("its XML file declares a DOCTYPE or entities, which are not read; remove them") from None
    except (ParseError, *MALFORMED):
        raise InputError("its XML file is not whole Pascal VOC, with a name and a bndbox for each object") from None


def _mark(image: Entry, found: Element) -> Entry:
    label = (found.findtext("name") or "").strip()
    if not label:
        raise InputError("an object has no name; give it its class")
    if found.find("polygon/x1") is not None:
        count = len(found.findall("polygon/*")) // 2
        points = [_numbers(found, "polygon", f"x{number}", f"y{number}") for number in range(1, count + 1)]
        return replace(with_polygon(image, label, points), is_piece=False)
    if found.find("robndbox") is not None:
        x, y, width, height, radians = _numbers(found, "robndbox", "cx", "cy", "w", "h", "angle")
        return with_box(
            image, label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(radians)
        )
    box = bounds([_numbers(found, "bndbox", "xmin", "ymin"), _numbers(found, "bndbox", "xmax", "ymax")])
    degrees = float(found.findtext("attributes/attribute[name='rotation']/value") or 0)
    return with_box(image, label, _within(box, image.size), degrees)


def _numbers(found: Element, parent: str, *names: str) -> list[float]:
    return [float(found.findtext(f"{parent}/{name}") or "") for name in names]


def _within(box: Box, size: tuple[int, int] | None) -> Box:
    """Tools that count pixels from 1 let a box end one past the image."""
    x0, y0, x1, y1 = box
    width, height = size or (math.inf, math.inf)
    return x0, y0, width if x1 == width + 1 else x1, height if y1 == height + 1 else y1


def _mask_classes(uri: str) -> dict[str, str]:
    """CVAT's map has lines such as `cyst:255,0,0::`, and labelme's has the names in the order of their numbers."""
    lines = [line.strip() for line in read_text(uri).splitlines() if line.strip() and not line.startswith("#")]
    if uri.endswith("class_names.txt"):
        return {str(number): name for number, name in enumerate(lines) if number} | {"255": BACKGROUND}
    try:
        classes = {colour: name for name, colour, *_ in (line.split(":") for line in lines) if colour}
        for colour in classes:
            parse_mask_value(colour)
    except ValueError:
        raise InputError(f"{uri} has a line that is not of the form name:red,green,blue::") from None
    return classes


def _with_masks(listing: Listing, masks: Sequence[str]) -> list[Entry]:
    own = match_by_name(list(dict.fromkeys(entry.image for entry in listing.entries)), masks)
    entries = []
    for entry in listing.entries:
        if entry.image in own:
            label = "" if listing.names_regions else entry.label
            entry = replace(entry, label=label, masks=(own[entry.image],), box=None, outlines=())
        entries.append(entry)
    return list(dict.fromkeys(entries))


def _with_sides(entries: list[Entry], lists: Sequence[str], root: str) -> list[Entry]:
    sides = dict[str, str]()
    # `trainval` lists the validation images too, so the narrower lists come after it.
    for name in sorted(lists, key=lambda name: "trainval" not in name.lower()):
        if side := side_of(posixpath.basename(name).removesuffix(".txt")):
            sides |= {split_suffix(line.strip())[0]: side for line in read_text(f"{root}/{name}").splitlines()}
    stems = [split_suffix(entry.image.rpartition("JPEGImages/")[2])[0] for entry in entries]
    found = [sides.get(stem) or sides.get(posixpath.basename(stem)) for stem in stems]
    return [replace(entry, split=side or entry.split) for entry, side in zip(entries, found, strict=True)]
