"""A study in words: its methods paragraph and its model card. Neither names a file or a patient."""

import re
from importlib.metadata import version

from gbray.data.pixels.crop import Crop, Margins
from gbray.models.model import Model
from gbray.report.ensemble import EnsembleRecord
from gbray.report.summary import Summary, percent, show
from gbray.study.config.spec import REGION_ARM
from gbray.study.reporting.results import Results

_LONGEST_DESCRIPTION = 5000
_INNER_FOLDS = "inner folds of the training set"


def methods(results: Results, summary: Summary) -> str:
    study = results.study
    seeds = f"{len(study.seeds)} seeds" if len(study.seeds) > 1 else "one seed"
    held_out = _INNER_FOLDS if summary.ensemble else study.trainer.validation
    sentences = [_data(results), _design(results)]
    if len(summary.arms) > 1:
        sentences.append(f"We compared {len(study.arms)} arms ({', '.join(study.arms)}) on the same splits and seeds.")
    if study.search:
        tried = max(chain.trial for chain in results.plan.chains) + 1
        halved = (
            ", of which the weaker half on validation was stopped at each cut"
            if any(c.state == "dropped" for c in results.plan.chains)
            else ""
        )
        sentences.append(
            f"For each arm, a TPE sampler tried up to {tried} settings of {', '.join(study.search)}{halved}."
        )
    chosen = (
        f"Every choice was made on {held_out}, with {summary.metric} choosing between fully trained "
        f"configurations, and only each arm's chosen one was tested, with {seeds}."
    )
    sentences += [
        _selection(summary, summary.ensemble) if summary.ensemble else chosen,
        f"The final model is {_recipe(results, summary)}.",
        *([_calibration(results.winner, held_out)] if results.scoring.calibrates else []),
        _threshold_rule(results),
        *_region_model(results),
        *_pooling(results, summary),
        f"The 95% intervals are score intervals at the variance of 1,000 bootstrap draws of {summary.split_by}s"
        + (
            ", widened by the spread of the seeds where a figure is their mean."
            if len(summary.seed_table()) > 1
            else "."
        ),
    ]
    if summary.comparisons:
        corrections = ["Bonferroni's correction"] if len(summary.comparisons) > 1 else []
        corrections += ["Nadeau and Bengio's correction for overlapping splits"] if summary.cross_validated else []
        sentences.append(f"Comparisons are paired{', with ' * bool(corrections)}{' and '.join(corrections)}.")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("gbray", *study.trainer.libraries))
    return " ".join([*sentences, f"Software: {libraries}."])


def model_card(results: Results, summary: Summary, model: Model) -> dict[str, str]:
    card = model.card
    figures = "; ".join(f"{name} {show(figure, '')}" for name, figure in summary.test.items())
    threshold = "" if card.calibration.threshold is None else f" It is {card.calibration.threshold:.3f}."
    region = " It needs a mask of the region of interest." if model.needs_mask else ""
    region = " ".join([region, *_region_model(results)]).rstrip()
    names = ", ".join(card.classes.names)
    classes = f"The positive class is '{card.classes.positive}', among {names}."
    classes = classes if results.scoring.calibrates else f"It outlines: {names}."
    sites = len({sample.site for sample in results.dataset.samples} - {""})
    familiar = "It was trained on too few images to tell unfamiliar ones."
    if card.familiarity:
        familiar = (
            "Images whose brightness, colour or texture is unlike the training set's are flagged, at a false-alarm "
            f"rate of 5%. Of the test images, {percent(summary.unfamiliar)} were."
        )
    limits = [
        f"All the data is from one collection{f' of {sites} sites' if sites > 1 else ''}, so expect less elsewhere, "
        "and test it there with gbray evaluate.",
        *([] if summary.split_by == "patient" else ["Without patient ids, the figures may be too good."]),
        *(finding.message for finding in results.inputs.audit.findings if finding.severity == "warning"),
        *summary.notes,
    ]
    return {
        "Result": summary.verdict,
        "Intended use": "Research. This is not a medical device, and it is not for diagnosis.",
        "Model": f"It is {_recipe(results, summary)}. {classes}{region}",
        "Data": f"{_data(results)} {_design(results)}",
        "Cross-validated figures" if summary.cross_validated else "Test figures": " ".join(
            [f"{figures}.", *summary.about_figures]
        ),
        "Threshold": _threshold_rule(results) + threshold,
        "Unfamiliar input": familiar,
        "Limits": " ".join(limits),
    }


def as_markdown(card: dict[str, str]) -> str:
    """Class names stay text, and the whole fits MLflow's limit."""
    escaped = {heading: re.sub(r"([\\`*\[\]<>~|&]|\b_|_\b)", r"\\\1", text) for heading, text in card.items()}
    return "\n\n".join(f"**{heading}.** {text}" for heading, text in escaped.items())[:_LONGEST_DESCRIPTION]


def _recipe(results: Results, summary: Summary) -> str:
    if summary.ensemble:
        return summary.ensemble.in_words()
    return results.study.trainer.recipe(results.outcome.winner.params)


def _region_model(results: Results) -> list[str]:
    study, found = results.study.region_study, results.inputs.found
    if study:
        recipe = study.trainer.recipe(study.trainer.settle(study.params_of(REGION_ARM, {}), results.dataset.samples))
        source = f"{recipe}. One was trained in each split, without its test patients"
    elif found:
        source = f"the model '{found.models[()].card.name}', which has learned from no test patient"
    else:
        return []
    return [
        f"The region of interest is found by {source}. Training and validation used the data's own regions "
        "wherever it had them, and testing used the found ones."
    ]


def _selection(summary: Summary, ensemble: EnsembleRecord) -> str:
    limit = f"Within a time limit of {summary.time_limit:g} s, we" if summary.time_limit else "We"
    models = sum(one.models for one in ensemble.tried)
    return (
        f"{limit} trained {models} model{'s' * (models > 1)} ({', '.join(one.name for one in ensemble.tried)}). Every "
        f"choice, of the members too, was made by {summary.metric} on {_INNER_FOLDS}, and none on the test set."
    )


def _data(results: Results) -> str:
    samples = results.dataset.samples
    labels = [sample.label for sample in samples]
    counts = ", ".join(f"{labels.count(label)} {label}" for label in sorted(set(labels)))
    patients = f" of {len({one.patient for one in samples})} patients" if results.dataset.has_patients else ""
    clips = {sample.clip for sample in samples} - {None}
    frames = f", {sum(bool(one.clip) for one in samples)} of them frames of {len(clips)} clips" if clips else ""
    kind = "images" if samples[0].features is None else "bags"
    return f"The data was {len(samples)} {kind}{patients} ({counts}){frames}.{_crop(results.dataset.crop)}"


def _crop(crop: Crop | None) -> str:
    if isinstance(crop, Margins):
        margins = (f"{margin:.0%}" if 0 < margin < 1 else f"{margin:.0f} px" for margin in crop)
        return f" Margins of {', '.join(margins)} were cut from the left, top, right and bottom."
    return " Each picture was cut to its scanned area, where one could be told." if crop else ""


def _design(results: Results) -> str:
    splits = results.inputs.splits
    unit = "by patient" if results.dataset.has_patients else "by image, as it has no patient ids"
    kept = f"It was split {unit}, with near copies kept together,"
    if len(splits) == 1:
        val = f", {len(splits[0].val)} for validation" if splits[0].val else ""
        return f"{kept} into {len(splits[0].train)} for training{val} and {len(splits[0].test)} for testing."
    folds, draws = len({split.fold for split in splits}), len({split.seeds for split in splits})
    shape = (
        f"{folds} folds{', one for each site' * bool(results.study.split.by)}"
        if folds > 1
        else "training and test sets"
    )
    again = f", anew for each of {draws} seeds" if draws > 1 else ""
    return f"{kept} into {shape}{again}. The final model was then fitted on all of it."


def _calibration(model: Model, held_out: str) -> str:
    if (model.card.calibration.slope, model.card.calibration.intercept) == (1, 0):
        return f"The final model's probabilities are uncalibrated, as {held_out} gave no clear ground for a change."
    return f"Probabilities were calibrated by Platt scaling on {held_out}, shrunk towards no change."


def _pooling(results: Results, summary: Summary) -> list[str]:
    sentences, unit = [], "clips" if "clip" in summary.confusion else "images"
    if "clip" in summary.confusion:
        sentences.append("Each clip got one call, from the frames that were taken of it.")
    if "patient" in summary.confusion:
        if len(results.classes.names) == 2 and results.classes.patient_rule == "any":
            sentences.append(f"A patient counted as positive, and was called so, if any of their {unit} was.")
        else:
            sentences.append(f"A patient's label and call were those of most of their {unit}.")
    if len({fold.fold for fold in summary.folds}) > 1 and results.scoring.calibrates:
        sentences.append("Ranking metrics were computed inside each fold, and averaged by the folds' sizes.")
    return sentences


def _threshold_rule(results: Results) -> str:
    if results.study.sensitivity:
        return f"The threshold was set for a sensitivity of {results.study.sensitivity:g} on held-out images."
    return results.scoring.default_threshold
