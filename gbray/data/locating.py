"""Files that a manifest or an annotation file spells otherwise than the disk does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gbray.core import storage
from gbray.data.dataset import Problem
from gbray.data.files import search_folder
from gbray.data.formats.folders import split_suffix
from gbray.data.source import Entry
from gbray.data.tables import folded

RESPELLED = "no file has the path as it is written, so the only one that it can mean is read"
_SEVERAL = "no file has the path as it is written, and several could be meant; give its folder and extension"
_FOREIGN = re.compile(r"/|~|\.\./|\w+:/")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts it before the name of each file that is uploaded to it."""
_MOST_NAMESAKES = 200


def location(name: str, root: str) -> str:
    try:
        return storage.resolve(name, root)
    except RuntimeError:  # It starts with ~ and no user's name. Reading it will say so.
        return name


def relocate(entries: Sequence[Entry], root: str) -> tuple[list[Entry], list[Problem]]:
    """With each missing file's path put right if one file below `root` can be meant, and left out if several can."""
    meant = find_files({name for entry in entries for name in (entry.image, *entry.masks)}, root)
    kept, problems = [], []
    for entry in entries:
        image, *masks = found = [meant.get(name, [name]) for name in (entry.image, *entry.masks)]
        if several := next((files for files in found if len(files) > 1), None):
            problems.append(Problem(_SEVERAL, entry.image, entry.row, detail=", ".join(several[:3])))
            continue
        kept.append(replace(entry, image=image[0], masks=tuple(mask for (mask,) in masks)))
        if changed := [meant[name][0] for name in (entry.image, *entry.masks) if name in meant]:
            problems.append(Problem(RESPELLED, entry.image, entry.row, "note", ", ".join(changed)))
    return kept, list(dict.fromkeys(problems))


def find_files(names: set[str], root: str) -> dict[str, list[str]]:
    """For each name that no file has, the files below `root` that it may mean, if there are any."""
    on_disk = {f"{root}/{name}": name for name in search_folder(root)}
    places = {name: location(name, root) for name in names}
    missing = [name for name in names if places[name] not in on_disk and not _exists(places[name], root)]
    # A file that another row names is that row's.
    taken = set(places.values())
    files = _Files([name for place, name in on_disk.items() if place not in taken], on_disk.values())
    meant = {name: found for name in missing if (found := files.meant_by(name))}
    claims = Counter(found[0] for found, _ in {(tuple(meant[name]), folded(name)) for name in meant} if len(found) == 1)
    return {name: found for name, found in meant.items() if len(found) > 1 or claims[found[0]] == 1}


def _exists(place: str, root: str) -> bool:
    is_listed = storage.is_s3(root) and place.startswith(f"{root}/")
    return not is_listed and storage.exists(place)


class _Files:
    def __init__(self, free: Iterable[str], every: Iterable[str]) -> None:
        self._folders = {folder for name in every for folder in _parts(name)[:-1]}
        self._by_stem = defaultdict[tuple[str, ...], list[str]](list)
        for name in free:
            *folders, file = _parts(name)
            for start in range(len(folders) + 1):
                self._by_stem[*folders[start:], split_suffix(file)[0]].append(name)

    def meant_by(self, name: str) -> list[str]:
        *folders, file = _parts(name) or [""]
        for spelling in dict.fromkeys([file, _UPLOAD_PREFIX.sub("", file)]):
            # The files that share the most folders with it come first.
            for start in range(len(folders) + 1):
                namesakes = self._by_stem.get((*folders[start:], split_suffix(spelling)[0]), [])
                if found := [one for one in namesakes[:_MOST_NAMESAKES] if self._fits(name, one, start)]:
                    return [one for one in found if _parts(one)[-1] == spelling] or found
        return []

    def _fits(self, name: str, file: str, unmatched: int) -> bool:
        """Whether the folders above those that both share allow it. `a/5.png` never means `b/5.png`."""
        above, shared = _parts(name)[:unmatched], len(_parts(name)) - unmatched
        if not above or len(_parts(file)) == shared:
            return not (above and above[-1] in self._folders)
        return bool(_FOREIGN.match(name)) and above[-1] not in self._folders


def _parts(name: str) -> list[str]:
    return [part for part in folded(name).split("/") if part not in ("", ".", "..")]
