"""The Python API. Each function imports what it needs when it is called, so that `import gbray` is quick."""

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gbray.core import environment, signals

if TYPE_CHECKING:
    from gbray.inference.summary import FolderPredictions
    from gbray.models.model import Model
    from gbray.report.comparing.summary import ModelComparison
    from gbray.report.exporting import Export
    from gbray.report.summary.evaluation import Evaluation
    from gbray.report.summary.study import Summary
    from gbray.review.summary import FeedbackSummary


def run(*arguments: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, **settings: Any) -> "Summary":
    """Run a study, or resume it, and register its winner. Progress goes to standard error.

    `arguments` are those of `gbray run`: a study file, then `key=value` overrides. `settings` are the file's keys.

    >>> gbray.run("study.yaml", "params.epochs=5")
    >>> gbray.run(task="detect", data="scans/manifest.csv", params={"epochs": 5}).test["map50"]
    """
    started = time.time()
    environment.limit_spinning()
    with signals.stoppable("Stopped. Finished stages are kept, and the same command resumes the study."):
        from gbray.study.config.document import read_document
        from gbray.study.config.spec import parse_study

        words = [os.fspath(argument) for argument in arguments]
        file = words.pop(0) if words and ("=" not in words[0] or os.path.isfile(words[0])) else None  # noqa: PTH113
        study = parse_study(read_document(file, words, settings))

        from gbray.study.runner import run_study

        return run_study(study, os.fspath(out) if out else None, started)


def load(model: str | os.PathLike[str]) -> "Model":
    """Load a model folder, a registered name's champion, `name@alias` or `name/3`."""
    environment.limit_spinning()
    from gbray.tracking.locate import load_model

    return load_model(os.fspath(model))


def predict(
    model: "str | os.PathLike[str] | Model",
    data: str | os.PathLike[str] | dict[str, Any],
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    pictures: bool = False,
    masks: bool = False,
    spacing: float | None = None,
) -> "FolderPredictions":
    """Predict every image of a folder or a manifest, and write `predictions.csv`. It goes on past bad files.

    >>> gbray.predict("lesions", "new-scans/", out="answers", pictures=True).priority[:20]
    """
    environment.limit_spinning()
    with signals.stoppable("Stopped."):
        from gbray.inference.command import predict_folder
        from gbray.study.config.document import read_document

        document = read_document(None, overrides, {"data": data})
        loaded = load(model) if isinstance(model, str | os.PathLike) else model
        return predict_folder(loaded, document, os.fspath(out) if out else None, pictures, masks, spacing)


def evaluate(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str] | dict[str, Any],
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> "Evaluation":
    """Test a frozen model on another site's data, leaving out what it has learned from.

    >>> gbray.evaluate("lesions", "other-site/", "data.patient=none").test["map50"]
    """
    environment.limit_spinning()
    from gbray.report.evaluation import evaluate_model
    from gbray.study.config.document import read_document

    document = read_document(None, overrides, settings | {"data": data})
    return evaluate_model(load(model), document, os.fspath(out) if out else None)


def compare(
    model_a: str | os.PathLike[str],
    model_b: str | os.PathLike[str],
    data: str | os.PathLike[str] | dict[str, Any],
    *overrides: str,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> "ModelComparison":
    """Test two frozen models on the patients that neither has learned from. Each difference is B minus A.

    >>> gbray.compare("lesions@champion", "lesions@candidate", "new-patients/manifest.csv").difference["map50"]
    """
    environment.limit_spinning()
    from gbray.report.comparing.command import compare_models
    from gbray.study.config.document import read_document

    document = read_document(None, overrides, settings | {"data": data})
    references = os.fspath(model_a), os.fspath(model_b)
    return compare_models(load(model_a), load(model_b), references, document, os.fspath(out) if out else None)


def feedback(
    name: str | os.PathLike[str],
    data: str | os.PathLike[str] | dict[str, Any],
    *overrides: str,
    out: str | os.PathLike[str],
    readings: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    **settings: Any,
) -> "FeedbackSummary":
    """Match readers' feedback on a model to the files in `data`, and write the next study's manifest into `out`.

    `readings` are CSV files that the review page or the service saved. They take the place of the feedback store.

    >>> gbray.run(*gbray.feedback("lesions", "scans/manifest.csv", out="round-2").next_study)
    """
    environment.limit_spinning()
    from gbray.review.command import collect_feedback
    from gbray.study.config.document import read_document

    document = read_document(None, overrides, settings | {"data": data})
    saved = [readings] if isinstance(readings, str | os.PathLike) else readings
    return collect_feedback(os.fspath(name), document, os.fspath(out), [os.fspath(file) for file in saved])


def export(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> "Export":
    """Write a model as ONNX with a `predict.py`, once they have been seen to answer as the model does.

    >>> gbray.export("lesions", "exported/").agreement.largest_difference
    """
    environment.limit_spinning()
    from gbray.report.exporting import export_model

    return export_model(load(model), os.fspath(out))
