"""The part of a stage's key that stands for the code."""

import ast
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cv2

from gbray.core.hashing import hash_values
from gbray.models.tasks import TASKS

PACKAGE = Path(__file__).parents[2]
# The readers of files are missing here, as a stage's key has the pixels and marks that they gave.
_SHARED = (
    "tasks/**/*.py",
    "training/**/*.py",
    "data/audit/copies.py",
    "data/dataset.py",
    "data/pixels/images.py",
    "data/pixels/viewport.py",
    "evaluation/__init__.py",
    "evaluation/calibration.py",
    "evaluation/classification.py",
    "evaluation/detection.py",
    "evaluation/segmentation.py",
)
_NOT_DECIDING = ("explaining.py", "graph.py", "graph_maps.py", "tables.py", "columns.py")


@cache
def code_key(task: str, package: Path = PACKAGE) -> str:
    """A hash of the code that computes a task's stages: gbray's own, and its libraries' versions."""
    files = [file for pattern in (*_SHARED, f"{task}/**/*.py") for file in sorted(package.glob(pattern))]
    code = [_without_prose(file.read_bytes()) for file in files if file.name not in _NOT_DECIDING]
    # Without the build's label, as in 2.9+cpu, so that a head needs no CUDA.
    versions = [version(name).partition("+")[0] for name in ("numpy", "pillow", *TASKS[task].trainer.libraries)]
    return hash_values(code, cv2.__version__, versions)


def _without_prose(source: bytes) -> str:
    """Comments, docstrings and layout decide nothing."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [line for line in node.body if not _is_docstring(line)]
    return ast.dump(tree)


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
