"""What each column of a table of bags holds, by its heading."""

import re
from collections.abc import Iterable, Sequence

from gbray.core.errors import InputError
from gbray.data.source import NONE, Columns
from gbray.data.tables import find_column, plain_heading, require_column

_NUMBERED = r"( ?(ids?|no\.?|nr|num|number|name|code|idx|index))?"
_HEADINGS = {
    "label": r"labels?|class|bag ?label",
    "bag": f"bag{_NUMBERED}",
    "patient": f"(patient|subject|u?subj){_NUMBERED}",
    "split": "split",
    "site": "site",
}
_LAST_RESORTS = {"label": "y", "bag": "id"}
"""These may as well be a coordinate and a row's number."""
_THINGS = (
    "instance|inst|row|patch|tile|sample|image|frame|slide|lesion|case|study|exam|visit|group|fold|"
    "patients|subjects|accession|eid|rid|person|participant|pat|pt|donor|animal|hospital|centre|center"
)
_IDS = "|".join([*_HEADINGS.values(), f"({_THINGS}){_NUMBERED}", r"(.* )?(u?ids?)|index|idx|mrn|pid|unnamed: \d+|"])
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]0*([eE].+)?")


def names_label_and_bag(header: Sequence[str], columns: Columns) -> bool:
    plain = [plain_heading(cell) for cell in header]
    return all(
        _headed(header, f"{_HEADINGS[role]}|{last_resort}") or plain_heading(getattr(columns, role)) in plain
        for role, last_resort in _LAST_RESORTS.items()
    )


def find_roles(header: Sequence[str], columns: Columns) -> dict[str, int]:
    """The positions of the label and the bag, and of the patient, the split and the site where there are such."""
    roles = {}
    for role in _HEADINGS:
        heading = getattr(columns, role)
        if heading.lower() == NONE and role not in _LAST_RESORTS:
            continue
        if role in columns.model_fields_set:
            roles[role] = require_column(header, heading, role)
        elif found := _headed(header, _HEADINGS[role]):
            if len(found) > 1:
                names = " and ".join(f"'{header[at]}'" for at in found)
                raise InputError(f"The columns {names} could each be the {role}. Name it with data.columns.{role}=...")
            roles[role] = found[0]
    is_named = names_label_and_bag(header, columns)
    for usual_position, role in enumerate(_LAST_RESORTS):
        if role in roles:
            continue
        position = find_column(header, _LAST_RESORTS[role]) if is_named else usual_position
        taken = {at for other, at in roles.items() if (role, other) != ("bag", "patient")}
        if position is None or position in taken:
            raise InputError(
                f"The header does not say which column is the {role}. Call it '{role}', or set data.columns.{role}=..."
            )
        roles[role] = position
    return roles


def is_id_column(heading: str, cells: Iterable[str]) -> bool:
    """Fractions are measurements whatever their heading, such as the inverse difference `glcm_Id`."""
    words = plain_heading(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))
    return bool(re.fullmatch(_IDS, words)) and not any(map(_FRACTION.fullmatch, cells))


def may_name_patients(heading: str) -> bool:
    """Of a column that holds ids."""
    return not any(_headed([heading], _HEADINGS[role]) for role in ("label", "split", "site"))


def _headed(header: Sequence[str], pattern: str) -> list[int]:
    return [at for at, cell in enumerate(header) if re.fullmatch(pattern, plain_heading(cell))]
