"""What the names of files and folders say: a side of the split, images or masks, and which mask is whose."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from gbray.data.pixels.images import SUFFIXES
from gbray.data.pixels.label_maps import VOLUME_SUFFIXES
from gbray.data.source import SIDES

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\da-zA-Z_]+")

_IMAGE_WORDS = {"images", "image", "imgs", "img"}
_MASK_WORDS = {"masks", "mask", "labels", "annotations", "segmentations"}
_FILLERS = {"set", "data", "dataset", "split", "obj", "jpeg"}
_SIDES = SIDES | {"trainval": "train", "train val": "train"}
_NNUNET_SIDES = {"tr": "train", "ts": "test"}
_YEAR = re.compile(r"20\d\d")
_MASK_ENDING = re.compile(r"[_-](masks?|seg|segmentation|label|gt|annotation)([_-]?\d+)?$")
_MASK_START = re.compile(r"^(mask|seg|segmentation|label|gt)[_-]?(?![^\W\d_])|^(mask|seg|segmentation|label|gt)[_-]")
_IMAGE_ENDING = re.compile(r"[_-](0000|img|image)$")
_FIRST_WORD = re.compile(r"^[^\W\d_]+[_-]?")


@dataclass(frozen=True)
class Picture:
    """A file that may be an image or a mask."""

    name: str
    folders: tuple[str, ...]
    stem: str
    """In lower case."""
    suffix: str

    @classmethod
    def named(cls, name: str) -> "Picture | None":
        path = PurePosixPath(name)
        stem, suffix = split_suffix(path.name)
        # Scanners give DICOM files no extension, or name them by a UID, whose last number looks like one.
        if not suffix and (not re.fullmatch(r"(\.\d+)?", path.suffix) or path.name.upper() == "DICOMDIR"):
            return None
        return cls(name, path.parts[:-1], stem.casefold(), suffix.lower())

    @property
    def is_volume(self) -> bool:
        return self.suffix.endswith(VOLUME_SUFFIXES)

    def as_image(self) -> list[str]:
        """The keys under which a mask finds it. A star stands for its first word, such as `bus` in `bus_01`."""
        return list(dict.fromkeys([self.stem, _IMAGE_ENDING.sub("", self.stem), _FIRST_WORD.sub("*", self.stem)]))

    def as_mask(self) -> list[str]:
        """The keys of the image that it would be the mask of, the surest first."""
        keys = [self.stem, _MASK_ENDING.sub("", self.stem), _MASK_START.sub("", self.stem)]
        return list(dict.fromkeys([*keys, _MASK_START.sub("*", self.stem)]))


def has_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def split_suffix(name: str) -> tuple[str, str]:
    """Only an image's or a mask's extension counts as one."""
    for suffix in (".seg.nrrd", *VOLUME_SUFFIXES, *SUFFIXES):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], name[-len(suffix) :]
    return name, ""


def words(folder: str) -> list[str]:
    """`imagesTr` has two, as `trainval-image` has."""
    return [word.casefold() for word in WORD.findall(folder)]


@lru_cache(4096)
def side_of(folder: str) -> str:
    """The side that a name such as `test`, `training_set` or `imagesTr` stands for, if it says nothing else."""
    own = words(folder)
    rest = " ".join(
        word for word in own if word not in _IMAGE_WORDS | _MASK_WORDS | _FILLERS and not _YEAR.fullmatch(word)
    )
    return _SIDES.get(rest) or (_NNUNET_SIDES.get(rest, "") if own[:1] in (["images"], ["labels"]) else "")


def side_in(folders: tuple[str, ...]) -> str:
    return next(filter(None, map(side_of, folders)), "")


def is_mask_folder(folder: str) -> bool:
    return folder.casefold() in _MASK_WORDS or bool(side_of(folder) and _MASK_WORDS & set(words(folder)))


def is_structural(folder: str) -> bool:
    """Whether it stands for a side, or for images or masks, and so for no class and no patient."""
    return bool(folder.casefold() in {*_IMAGE_WORDS, *_MASK_WORDS, "jpegimages"} or side_of(folder))
