"""`gbray check`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gbray.core.errors import InputError

if TYPE_CHECKING:
    from gbray.data.audit.overview import DataCheck

commands = typer.Typer()

_LISTED = {"error": 200, "warning": 40, "note": 4}


@commands.command()
def check(
    data: Annotated[str, typer.Argument(help="A folder, a manifest, data.yaml, COCO JSON, OASBUD.mat or a study.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[key=value]...")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole audit as JSON.")] = False,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Where the contact sheet and audit.csv go.")] = None,
) -> None:
    """Audit a data set as a study would, and exit with 2 if it has errors. For example: gbray check DATA task=detect"""
    from gbray.study.audit import check_data

    checked, files = check_data(data, overrides or [], out)
    found = checked.to_dict() | files
    print(json.dumps(found, indent=1) if as_json else _printable(_as_text(found, checked)))
    if count := len(checked.audit.errors):
        sys.stdout.flush()
        raise InputError(f"the data has {count} {'error' if count == 1 else 'errors'}, and cannot be used as it is.")


def _as_text(found: dict[str, Any], checked: "DataCheck") -> list[str]:
    each = sorted((found["images_by_patient"] or {}).values())
    span = " to ".join(map(str, sorted({*each[:1], *each[-1:]})))
    owners = f"of {len(each)} patients, with {span} each" if each else "with no patient ids"
    lines = [f"{found['images']} usable images {owners}."]
    for heading, key in (("Class", "classes"), ("Site", "sites"), ("Split", "split")):
        rows = [(name, *counts.values()) for name, counts in found[key].items()]
        width = max(len(name) for name in (heading, *found[key]))
        for name, *counts in [("",), (heading, "Images", "Patients", "Boxes"), *rows] if rows else []:
            lines.append(f"{name:{width}}" + "".join(f"{'-' if count is None else count:>10}" for count in counts))
    for finding, alike in checked.audit.by_finding:
        lines += ["", *f"{finding.severity.capitalize()}: {finding.message}".split("\n")]
        named, most = [problem for problem in alike if problem.name], _LISTED[finding.severity]
        for problem in named[:most]:
            aside = ", ".join(filter(None, [problem.row and f"row {problem.row}", problem.detail]))  # type: ignore[list-item]
            lines.append(f"    {problem.name}" + (f"  ({aside})" if aside else ""))
        lines += [f"    and {len(named) - most} more, in audit.csv"] * (len(named) > most)
    lines += ["", f"Every finding: {found['table']}"]
    return lines + [f"What a model will see: {found['contact_sheet']}"] * bool(found["contact_sheet"])


def _printable(lines: list[str]) -> str:
    """A file's name may hold a terminal's control codes, or bytes that are not text."""
    return "\n".join("".join(one if one.isprintable() else ascii(one)[1:-1] for one in line.rstrip()) for line in lines)
