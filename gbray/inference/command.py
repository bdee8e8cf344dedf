"""`gbray predict` on a folder or a manifest."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, SupportsBytes

import numpy as np

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.core.options import Options, parse
from gbray.data.dataset import DataError, Problem
from gbray.data.pixels.spool import Spool
from gbray.data.pixels.viewport import check_spacing
from gbray.data.source import Source
from gbray.inference.batches import Batch, find_images, make_batches
from gbray.inference.priority import priorities
from gbray.inference.progress import counting
from gbray.inference.spreading import run_batches
from gbray.inference.summary import FolderPredictions
from gbray.inference.tables import frames_table, predictions_table, skipped_table
from gbray.inference.worker import MASKS, PICTURES, Answer, Worker, png_name
from gbray.models.model import Model
from gbray.report.external import source_for
from gbray.report.folder import check_names_are_free
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation


class PredictOptions(Options):
    data: Source


def predict_folder(
    model: Model, document: Mapping[str, Any], out: str | None, pictures: bool, masks: bool, spacing: float | None
) -> FolderPredictions:
    _check(model, masks, spacing)
    source = source_for(model, parse(PredictOptions, document).data)
    folders = tuple(folder for folder, is_asked in ((PICTURES, pictures), (MASKS, masks)) if is_asked)
    model = model.with_card(crop=source.crop, pixel_scale=source.pixel_scale)
    listing = find_images(source, model.needs_mask)
    batches = make_batches(listing, source)

    out = storage.resolve(out or str(storage.home() / "predictions" / hash_values(model.key, source.path)[:12]))
    check_evaluation_out(out, source, "prediction")
    stems = [file.stem for batch in batches for file in batch.files]
    check_names_are_free(out, [png_name(folder, stem) for folder in folders for stem in stems])

    with naming_problems(out):
        answers, problems, files = _run(Worker(model, spacing, folders), batches)
        problems = sorted(
            [*listing.problems, *problems], key=lambda problem: (problem.severity != "error", problem.name)
        )
        if not answers:
            errors = [problem for problem in problems if problem.severity == "error"]
            raise DataError(errors) if errors else InputError(f"{source.path} holds no images.")
        uncertainties = np.array([answer.prediction.uncertainty for answer in answers])
        ranks = priorities(uncertainties, np.array([answer.appearance for answer in answers]))
        summary = FolderPredictions(
            model=model.card.name,
            version=model.card.version,
            out=out,
            predictions={answer.image: answer.prediction for answer in answers},
            priority=[answers[index].image for index in ranks.argsort()],
            problems=problems,
        )
        files["predictions.csv"] = predictions_table(model, answers, ranks.tolist())
        files["skipped.csv"] = skipped_table(problems)
        files["summary.json"] = summary.to_json().encode()
        if clips := [answer for answer in answers if answer.prediction.frames]:
            files["frames.csv"] = frames_table(model, clips)
        write_evaluation(out, files, "prediction")
    return summary


def _check(model: Model, masks: bool, spacing: float | None) -> None:
    if not model.predictor.takes_images:
        raise InputError("This model takes feature vectors, not images. Give each bag's CSV file, without --out.")
    if masks and not model.draws_outlines:
        raise InputError("This model draws no outlines, so it has no masks to write. --pictures shows its answers.")
    if spacing is not None:
        check_spacing(spacing)


def _run(worker: Worker, batches: Sequence[Batch]) -> tuple[list[Answer], list[Problem], dict[str, SupportsBytes]]:
    """The pictures wait on the disk until all are done, as `--out` takes a whole result or none."""
    answers, problems, pngs, spool = list[Answer](), list[Problem](), dict[str, SupportsBytes](), Spool()
    if not batches:
        return answers, problems, pngs
    with counting(sum(len(batch.files) for batch in batches)) as advance, closing(run_batches(worker, batches)) as each:
        for outcome in each:
            answers += outcome.answers
            problems += outcome.problems
            pngs |= {name: spool.add(content) for name, content in outcome.pngs.items()}
            advance(outcome.files)
    return answers, problems, pngs
