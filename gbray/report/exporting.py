"""`gbray export`: a checked export, in a folder that keeps the user's files."""

from dataclasses import dataclass

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.storage.swap import digest
from gbray.models.export.checking import Agreement, check_export
from gbray.models.export.files import FILES, export_files
from gbray.models.model import Model
from gbray.report import folder
from gbray.report.out import write_result, writing_to


@dataclass(frozen=True)
class Export:
    out: str
    files: tuple[str, ...]
    needs_mask: bool
    agreement: Agreement


def export_model(model: Model, out: str) -> Export:
    out = storage.resolve(out)
    with writing_to(out):
        if (kind := folder.kind_in(out)) not in (None, "export", "failure"):
            raise InputError(f"--out holds other results ({kind}). Choose another folder, such as {out}/export.")
        folder.check_names_are_free(out, FILES)
    files = export_files(model)
    agreement = check_export(model, files)
    with writing_to(out):
        write_result(out, "export", files, key="".join(map(digest, files.values())))
    return Export(out, tuple(sorted(files)), model.needs_mask, agreement)
