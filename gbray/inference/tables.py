"""The tables of a folder's predictions."""

import json
from collections.abc import Mapping, Sequence

from gbray.data.columns import distinct_headings
from gbray.data.dataset import Problem
from gbray.data.tables import to_csv
from gbray.inference.worker import MASKS, PICTURES, Answer
from gbray.models.model import Model
from gbray.models.prediction import FrameCall, as_plain

Row = dict[str, object]

_FILE_COLUMNS = {PICTURES: "picture_file", MASKS: "mask_file"}


def predictions_table(model: Model, answers: Sequence[Answer], ranks: Sequence[int]) -> bytes:
    has_clips, rows = any(answer.prediction.frames for answer in answers), []
    for answer, rank in zip(answers, ranks, strict=True):
        said = answer.prediction
        row = {"image": answer.image, **_verdict(model, said), "priority": rank}
        if has_clips:
            row |= {"frames": len(said.frames or [said]), "best_frame": said.frame}
        row |= {_FILE_COLUMNS[folder]: name for folder, name in answer.drawn.items()}
        rows.append(row | _findings(model, said))
    others = list(dict.fromkeys(heading for answer in answers for heading in answer.columns))
    for row, answer in zip(rows, answers, strict=True):
        cells = (answer.columns.get(heading, "") for heading in others)
        row |= dict(zip(distinct_headings(others, list(row)), cells, strict=True))
    return _table(rows)


def frames_table(model: Model, clips: Sequence[Answer]) -> bytes:
    rows = []
    for clip in clips:
        for index, said in enumerate(clip.prediction.frames or ()):
            rows.append({"image": clip.image, "frame": index, **_verdict(model, said), **_findings(model, said)})
    return _table(rows)


def skipped_table(problems: Sequence[Problem]) -> bytes:
    rows = [(problem.name, problem.row, problem.severity, problem.cause, problem.detail) for problem in problems]
    return to_csv(["file", "row", "severity", "reason", "detail"], rows)


def _verdict(model: Model, said: FrameCall) -> Row:
    scores = {f"p_{name}": said.probabilities.get(name) for name in model.card.classes.names}
    unfamiliar = None if said.unfamiliar is None else int(said.unfamiliar)
    return {"prediction": said.label, **scores, "unfamiliar": unfamiliar, "uncertainty": said.uncertainty}


def _findings(model: Model, said: FrameCall) -> Row:
    """As JSON. The size of a segmenter's largest region has columns of its own."""
    row: Row = {}
    if said.regions is not None:
        largest = as_plain(said.regions[0]) if said.regions else {}
        row |= {name: largest.get(name) for name in ("diameter", "area", "unit")}
    return row | {name: json.dumps(getattr(said, name), default=as_plain) for name in model.details}


def _table(rows: Sequence[Mapping[str, object]]) -> bytes:
    return to_csv(list(rows[0]), (list(row.values()) for row in rows))
