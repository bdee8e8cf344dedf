"""Figures in plain words, with the counts behind them."""

from collections.abc import Mapping
from dataclasses import dataclass

from gbray.evaluation.metrics import PREFIXES
from gbray.tasks.classes import Classes

Matrix = Mapping[str, Mapping[str, int]]
"""Counts by true class, then by called class."""
_MEANS = {"auc": "AUC", "recall": "sensitivity", "specificity": "specificity", "precision": "precision", "f1": "F1"}


@dataclass(frozen=True)
class Reading:
    heading: str
    """What its group of figures counts."""
    title: str
    words: str
    is_class_mean: bool = False
    is_key: bool = False
    """Whether it stands beside the verdict."""


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("x") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def share_of(count: int, whole: int, noun: str) -> str:
    return f"{count:,} of {counted(whole, noun)}"


def diagnosis_readings(matrix: Matrix, level: str, noun: str, positive: str) -> dict[str, Reading]:
    """Of the positive class against all others. `noun` is what the level counts."""
    heading, called = f"By {noun}", sum(row[positive] for row in matrix.values())
    hits, positives = matrix[positive][positive], sum(matrix[positive].values())
    others = [row for name, row in matrix.items() if name != positive]
    # An image without an answer has a column, but no row.
    cleared = sum(count for row in others for name, count in row.items() if name != positive and name in matrix)
    total, own = sum(sum(row.values()) for row in others), f"'{positive}' {noun}"
    said = {
        "auc": ("AUC", f"the chance that a {own} scores above another, from {positives:,} and {total:,} of them"),
        "sensitivity": ("Sensitivity", f"{share_of(hits, positives, own)} called '{positive}'"),
        "specificity": ("Specificity", f"{share_of(cleared, total, f'other {noun}')} called otherwise"),
        "precision": ("Positive predictive value", f"{hits:,} right of {counted(called, noun)} called '{positive}'"),
    }
    return {
        name: Reading(heading, *text, is_key=level == "image" and name in ("sensitivity", "specificity"))
        for name, text in said.items()
    }


def label_readings(matrix: Matrix, level: str, noun: str, classes: Classes) -> dict[str, Reading]:
    heading, total = f"By {noun}", sum(sum(row.values()) for row in matrix.values())
    everyone, right = counted(total, noun), sum(matrix[name][name] for name in matrix)
    if len(classes.names) == 2:
        binary = diagnosis_readings(matrix, level, noun, classes.positive)
        readings = {"recall" if name == "sensitivity" else name: reading for name, reading in binary.items()}
        readings["f1"] = Reading(heading, "F1", "the harmonic mean of sensitivity and positive predictive value")
    else:
        over = f"{len(classes.names)} classes"
        if not all(any(row.values()) for row in matrix.values()):
            over = f"those of the {over} that have this figure here"
        mean = f"the mean over {over}, each against the rest, on {everyone}"
        readings = {name: Reading(heading, f"Mean {title}", mean, is_class_mean=True) for name, title in _MEANS.items()}
        for name, row in matrix.items():
            words = share_of(row[name], sum(row.values()), f"'{name}' {noun}") + " called so"
            is_key = level == "image" and name == classes.positive
            readings[f"recall/{name}"] = Reading(heading, f"Sensitivity for '{name}'", words, is_key=is_key)
    if classes.order:
        words = f"agreement beyond chance on {everyone}, in the order {' < '.join(classes.order)}"
        readings["kappa"] = Reading(heading, "Weighted kappa", f"{words}; a miss counts by the square of its distance")
    readings["accuracy"] = Reading(heading, "Accuracy", f"{right:,} of {everyone} called right")
    readings["brier"] = Reading(heading, "Brier score", f"the probabilities' squared error on {everyone}; 0 is best")
    return at_level(readings, level)


def clip_readings(matrix: Matrix, negative: str) -> dict[str, Reading]:
    """Of a task that finds things."""
    totals, right = (
        {name: sum(row.values()) for name, row in matrix.items()},
        sum(matrix[name][name] for name in matrix),
    )
    empty, quiet, total = totals[negative], matrix[negative][negative], sum(totals.values())
    said = {
        "accuracy": ("Accuracy", f"{share_of(right, total, 'clip')} called right"),
        "recall": ("Findings named", f"{share_of(right - quiet, total - empty, 'clip')} with a finding called right"),
        "specificity": ("Normal clips cleared", f"{share_of(quiet, empty, 'clip')} without a finding called so"),
    }
    return at_level({name: Reading("By clip", *text) for name, text in said.items()}, "clip")


def at_level(readings: Mapping[str, Reading], level: str) -> dict[str, Reading]:
    return {PREFIXES[level] + name: reading for name, reading in readings.items()}
