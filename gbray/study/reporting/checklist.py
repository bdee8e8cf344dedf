"""`checklist.md`: the items of CLAIM 2024 with what the run can answer. It names no file or patient."""

from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import version

from gbray.report.questions.claim import SECTIONS
from gbray.report.questions.suspects import Suspects
from gbray.report.summary.learning_curve import LearningCurve
from gbray.report.summary.study import Summary
from gbray.study.reporting import writing
from gbray.study.reporting.results import Results
from gbray.tasks.readings import counted

_MOST_SPLITS = 10
_OPENING = """# Reporting checklist

These are the 44 items of CLAIM 2024, in gbray's own words: Tejani et al., Checklist for Artificial Intelligence in
Medical Imaging (CLAIM): 2024 Update, Radiology: Artificial Intelligence, doi:10.1148/ryai.240300.
Use it to fill in the official form, which it does not replace.

"From the run" is what gbray recorded. "For the authors" is what only you can answer."""


def checklist(
    results: Results, summary: Summary, card: dict[str, str], suspects: Suspects, curve: LearningCurve | None
) -> str:
    answers = _on_the_data(results) | _on_the_model(results, summary, card) | _on_the_figures(results, summary, curve)
    answers[18] = f"No agreement between readers was measured. {' '.join(suspects.sentences)} See suspects.csv."
    answers[40] = card["Limits"]
    blocks = [_OPENING]
    for title, items in SECTIONS.items():
        blocks.append(f"## {title}")
        for item in items:
            blocks.append(f"### {item.number}. {item.topic}")
            if item.number in answers:
                blocks.append(_paragraph("From the run", answers[item.number]))
            if item.for_authors:
                blocks.append(_paragraph("For the authors", item.for_authors))
    blocks += ["## The methods in full", _paragraph("From the run", writing.methods(results, summary))]
    return "\n\n".join(blocks) + "\n"


def _paragraph(heading: str, text: str) -> str:
    """On one line, so that no class name can begin a heading or a list."""
    return writing.as_markdown({heading: " ".join(text.split())})


def _on_the_data(results: Results) -> dict[int, str]:
    dataset, splits = results.dataset, results.inputs.splits
    everything = range(len(dataset.samples))
    tested = sorted({index for split in splits for index in split.test})
    sites = len({sample.site for sample in dataset.samples} - {""})
    origin = "The split was drawn at random, balanced by class."
    if results.study.split.by:
        origin = "Each site was the test set in turn."
    elif any(sample.split for sample in dataset.samples):
        origin = "The test set follows the data's own split. If that names none, it was drawn at random."
    level = "Patients. All of a patient's images, and near copies of them, are on one side of a split."
    if not dataset.has_patients:
        level = "Images, with their near copies. The data has no patient ids, so one patient may be on both sides."
    return {
        7: f"The data names {counted(sites, 'site')}." if sites else "The data names no site.",
        9: "The methods at the end give any cropping, and the form in which the model gets its input.",
        19: f"{origin} {_by_side(results, _count)} See split.csv.",
        20: level,
        21: f"The study tested on {_count(results, tested)}.",
        35: f"The study used {_count(results, everything)}. audit.csv lists any file that it left out or altered.",
        36: f"These are the counts of each label. {_by_side(results, _labels)}",
    }


def _on_the_model(results: Results, summary: Summary, card: dict[str, str]) -> dict[int, str]:
    study, winner = results.study, results.outcome.winner
    libraries = ", ".join(f"{name} {version(name)}" for name in ("gbray", *study.trainer.libraries))
    seeds = ", ".join(map(str, sorted({member.seed for member in winner.members})))
    finished = [chain for chain in results.plan.chains if chain.state == "finished"]
    combined = "None. The final model is a single one."
    if len(winner.members) > 1:
        combined = f"The final model is a weighted mean of the outputs of {len(winner.members)} models. See item 22."
    return {
        22: card["Model"],
        23: f"{libraries}.",
        24: f"Item 22 names any network with its starting weights. Seeds of the final model: {seeds}.",
        25: f"The study trained {counted(len(finished), 'model')} to the end. Item 22 describes the final one, and "
        "model/model.json holds its settings. See also trials.csv.",
        26: _choice(results, summary),
        27: combined,
        42: "summary.json holds the chosen parameters and the figures, and report.html shows them.",
        43: f"The trained model is in model/. It holds no images, and gbray {version('gbray')} loads it.",
    }


def _choice(results: Results, summary: Summary) -> str:
    ranked = f"by {summary.metric} on held-out images. No test figure had a say."
    chains = [chain for chain in results.plan.chains if chain.progress]
    configurations, seeds = len({(chain.arm, chain.trial) for chain in chains}), len({chain.seed for chain in chains})
    if summary.ensemble and len(summary.ensemble.tried) > 1:
        text = (
            f"The study kept {len(summary.ensemble.chosen)} of {len(summary.ensemble.tried)} recipes, judged {ranked}"
        )
    elif not summary.ensemble and configurations > 1:
        text = f"The study compared {configurations} configurations {ranked}"
    elif not summary.ensemble and seeds > 1 and not summary.cross_validated:
        text = f"The study compared {seeds} seeds of one configuration {ranked}"
    else:
        text = "There was only one configuration to choose."
    return f"{text} The final model was then fitted on all the data." if summary.cross_validated else text


def _on_the_figures(results: Results, summary: Summary, curve: LearningCurve | None) -> dict[int, str]:
    splits = len(results.inputs.splits)
    internal = f"The test set was held out of the same data as the training set. It gave {summary.score}."
    if summary.cross_validated:
        internal = f"The figures come from {splits} splits of the same data, which gave {summary.score}. "
        internal += "The final model learned from all of it, and so has no test of its own."
    external = "None in this study. gbray evaluate tests the model on other data."
    if results.study.split.by:
        external = f"Each of {splits} splits tested one site with models trained on the others. See metrics.csv."
    paired = " Comparisons are paired; the methods at the end give any corrections." if summary.comparisons else ""
    answers = {
        28: f"The main measure is {summary.metric}. metrics.csv has all {len(summary.test)} that were measured.",
        29: f"Each test figure has a 95% interval, from resampling {summary.split_by}s.{paired}",
        30: _stability(results, summary, curve),
        32: internal,
        33: external,
        37: summary.verdict,
        38: _calls(results, summary),
        39: "confusion.csv counts the calls by class, and predictions.csv has the answer for each test image.",
    }
    if results.winner.predictor.takes_images:
        answers[31] = "The model can draw a map with each answer. This study did not measure how faithful they are."
    return answers


def _stability(results: Results, summary: Summary, curve: LearningCurve | None) -> str:
    sentences = []
    seeds = len(summary.arms[summary.winner.arm].by_seed)
    if seeds > 1:
        sentences.append(f"'{summary.winner.arm}' was tested with {seeds} seeds; see seeds.csv.")
    if summary.folds:
        sentences.append(f"report.html gives figures for each of {len(summary.folds)} test sets.")
    if len(summary.sites) > 1:
        sentences.append(f"metrics.csv gives figures for each of {len(summary.sites)} sites.")
    if curve and curve.points:
        sentences.append(f"A learning curve was measured. {curve.verdict}")
    return " ".join(sentences) or "The test was not repeated with other seeds or splits."


def _calls(results: Results, summary: Summary) -> str:
    sentences = list(summary.key_counts)
    anywhere = ", wherever the model's marks lay" if results.classes.negative else ""
    for level, rows in summary.confusion.items():
        counts = [
            f"{row.get(name, 0)} of {sum(row.values())} '{name}'" for name, row in rows.items() if any(row.values())
        ]
        sentences.append(f"By {level}, the class was named right for {', '.join(counts)}{anywhere}.")
    return " ".join([*sentences, "metrics.csv has the figures with their intervals."])


def _count(results: Results, indices: Sequence[int]) -> str:
    patients = len({sample.patient for sample in results.dataset.take(indices)})
    owners = f" of {counted(patients, 'patient')}" if results.dataset.has_patients else ""
    return counted(len(indices), "image" if results.dataset.samples[0].features is None else "bag") + owners


def _labels(results: Results, indices: Sequence[int]) -> str:
    counts = Counter(sample.label for sample in results.dataset.take(indices))
    return ", ".join(f"{count} '{label}'" for label, count in sorted(counts.items()))


def _by_side(results: Results, describe: Callable[[Results, Sequence[int]], str]) -> str:
    """A sentence for each of the first splits, of which there may be hundreds."""
    splits, sentences = results.inputs.splits, []
    for split in splits[:_MOST_SPLITS]:
        which = [f"fold {split.fold}"] if split.fold else []
        which += [f"seed {split.seeds[0]}"] if split.seeds != results.study.seeds else []
        opening = f"In {', '.join(which)}, the " if which else "The "
        sides = {"training": split.train, "validation": split.val, "test": split.test}
        parts = [f"{side} set has {describe(results, own)}" for side, own in sides.items() if own]
        sentences.append(f"{opening}{'; the '.join(parts)}.")
    if len(splits) > _MOST_SPLITS:
        sentences.append(f"These are the first {_MOST_SPLITS} of {len(splits)} splits.")
    return " ".join(sentences)
