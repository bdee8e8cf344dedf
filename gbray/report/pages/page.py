"""`report.html`, one file with no outside assets, and its figures as files."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from gbray.evaluation.metrics import describe
from gbray.report.pages.fonts import make_legible
from gbray.report.subgroups.tables import subgroup_section
from gbray.report.summary.figures import percent, show

_DPI = 200


def figure_files(figures: Mapping[str, Figure]) -> dict[str, bytes]:
    """Each as `figures/NAME.png` and as a PDF whose text stays text."""
    key = make_legible(figures.values())
    files = {"figures/names.txt": "\n".join(key).encode(errors="replace")} if key else {}
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        for name, figure in figures.items():
            for suffix in ("png", "pdf"):
                figure.savefig(buffer := io.BytesIO(), format=suffix, dpi=_DPI)
                figure.set_layout_engine("none")
                files[f"figures/{name}.{suffix}"] = buffer.getvalue()
    return files


def render(template: str, files: Mapping[str, bytes], private: bool, **content: Any) -> str:
    """Only a `private` page shows patients' images and file names."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gbray.report.pages", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"interval": show, "percent": percent, "png": _as_data_url}
    pages.globals |= {"files": files, "private": private, "describe": describe, "subgroup_section": subgroup_section}
    return pages.get_template(template).render(content).encode(errors="replace").decode()  # Names need not be UTF-8.


def _as_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
