"""A study's model card. It names no file and no patient."""

import re

from gbray.data.audit.findings import Audit
from gbray.models.model import Model
from gbray.report.summary.figures import percent, show
from gbray.report.summary.study import Summary
from gbray.study.reporting.methods import Methods
from gbray.study.reporting.results import Results
from gbray.tasks.readings import counted

_LONGEST_DESCRIPTION = 5000
_CUT_SHORT = "\n\nThe rest is in the run's report."
_ADVICE = re.compile(r"^(Add|Check|Crop|Export|If|Put|Set)\b")


def methods(results: Results, summary: Summary) -> str:
    return Methods(results, summary).paragraph()


def model_card(results: Results, summary: Summary, model: Model) -> dict[str, str]:
    """Its limits come before its many figures, as MLflow cuts a long description short."""
    card, written = model.card, Methods(results, summary)
    names = ", ".join(card.classes.names)
    classes = f"The positive class is '{card.classes.positive}', among {names}."
    classes = classes if results.scoring.calibrates else f"It outlines: {names}."
    region = " It needs a mask of the region of interest." if model.needs_mask else ""
    familiar = "It was trained on too few images to tell unfamiliar ones."
    if card.familiarity:
        familiar = (
            "Images whose brightness, colour or texture is unlike the training set's are flagged, at a false-alarm "
            f"rate of 5%. Of the test images, {percent(summary.unfamiliar)} were."
        )
    return {
        "Result": " ".join([summary.verdict, *summary.key_counts]),
        "Intended use": "Research. This is not a medical device, and it is not for diagnosis.",
        "Limits": _limits(results, summary),
        "Model": f"{written.model()} {classes}{region}",
        "Data": f"{written.data()} {written.design()}",
        "Threshold": written.threshold(),
        "Unfamiliar input": familiar,
        "Cross-validated figures" if summary.cross_validated else "Test figures": _figures(summary),
    }


def as_markdown(card: dict[str, str]) -> str:
    """Class names stay text."""
    escaped = {heading: re.sub(r"([\\`*\[\]<>~|&]|\b_|_\b)", r"\\\1", text) for heading, text in card.items()}
    return "\n\n".join(f"**{heading}.** {text}" for heading, text in escaped.items())


def as_description(card: dict[str, str]) -> str:
    """Within MLflow's limit. It ends with a whole line or sentence, as half a number would be read as one."""
    text = as_markdown(card)
    if len(text) <= _LONGEST_DESCRIPTION:
        return text
    start = text[: _LONGEST_DESCRIPTION - len(_CUT_SHORT)]
    return start[: max(start.rfind("\n"), start.rfind(". ") + 1)] + _CUT_SHORT


def _figures(summary: Summary) -> str:
    """A list under each heading, without the figures of single classes."""
    blocks = []
    for heading, readings in summary.figures_in_words().items():
        each = [
            f"- {one.title} {show(summary.test[name], '')}: {one.words}"
            for name, one in readings.items()
            if "/" not in name
        ]
        blocks += ["\n".join([heading, *each])] if each else []
    return "\n\n".join([*blocks, *summary.about_figures])


def _limits(results: Results, summary: Summary) -> str:
    sites = len({sample.site for sample in results.dataset.samples} - {""})
    source = f"{sites} sites" if sites > 1 else "one collection"
    limits = [f"All the data is from {source}, so expect less elsewhere, and test it there with gbray evaluate."]
    if summary.split_by != "patient":
        limits.append(
            "Without patient ids, one patient may be in both training and test, so the figures may be too good."
        )
    return " ".join([*limits, *_warnings(results.inputs.audit), *summary.notes])


def _warnings(audit: Audit) -> list[str]:
    """As sentences about the data, without the rows and the advice that are meant for whoever prepares it."""
    sentences = []
    for finding, problems in audit.by_finding:
        if finding.severity == "warning" and finding.names:
            sentences.append(f"In {counted(len(set(finding.names)), 'case')}, {problems[0].cause.partition(';')[0]}.")
        elif finding.severity == "warning":
            facts = [one for one in re.split(r"(?<=\.) (?=[A-Z])", problems[0].cause) if not _ADVICE.search(one)]
            fact = " ".join(facts).removeprefix("Shortcut: ")
            sentences.append(fact[:1].upper() + fact[1:])
    return list(filter(None, sentences))
