"""Doubts and their ranking, on outputs whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from gbray.data.dataset import Dataset, Mark, Sample, pack_region
from gbray.data.pixels.viewport import Viewport
from gbray.report.questions.doubts import find_doubts
from gbray.report.questions.suspects import Suspects
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Boxes, Labels, Masks

CLASSES = Classes(names=("cyst", "mass"), positive="mass", negative="clear")
HERE, THERE = (0, 0, 10, 10), (20, 20, 30, 30)


def sample(name="a", patient="p", label="cyst", **rest):
    return Sample(name, patient, label, name, b"", viewport=Viewport.whole((40, 40)), **rest)


def rank(*images):
    """From each image's name, whose first letter is its patient, its label and its chance of a mass."""
    dataset = Dataset(tuple(sample(name, name[0], label) for name, label, _ in images), has_patients=True)
    chances = {index: chance for index, (_, _, chance) in enumerate(images) if chance is not None}
    outputs = {index: Labels(CLASSES, np.array([1 - chance, chance])) for index, chance in chances.items()}
    return Suspects.of(dataset, outputs, tested={0})


def doubts(suspects):
    return {one.sample.name: round(one.doubt, 3) for one in suspects.ranked}


def test_a_patients_other_images_count_where_all_share_the_label():
    suspects = rank(("a1", "cyst", 0.9), ("a2", "cyst", 0.1), ("b1", "cyst", 0.8), ("c1", "mass", 0.8))
    assert list(doubts(suspects).items()) == [("b1", 0.8), ("a1", 0.5), ("a2", 0.5), ("c1", 0.2)]
    assert suspects.ranked[1].image_doubt == pytest.approx(0.9)
    assert "in 1 of this patient's 2 judged images" in suspects.ranked[1].reason


def test_images_that_were_labelled_one_by_one_are_judged_alone():
    suspects = rank(("a1", "cyst", 0.9), ("a2", "cyst", 0.1), ("a3", "mass", None))
    assert doubts(suspects) == {"a1": 0.9, "a2": 0.1}


def test_the_sentences_count_what_was_judged_and_the_report_shows_a_patient_once():
    suspects = rank(("a1", "cyst", 1.0), ("a2", "cyst", 0.9), ("b1", "cyst", 0.0), ("c1", "mass", None))
    text = " ".join(suspects.sentences)
    assert "Of the 4 images, 3 were" in text and "The other 1 " in text
    assert "2 of the judged images, from 1 patient." in text
    assert [one.sample.name for one in suspects.foremost] == ["a1"]


def test_a_name_stays_text_in_a_spreadsheet():
    header, row = rank(("=1+1", "cyst", 0.75)).table().decode().splitlines()
    assert header.startswith("image,") and row.startswith("'=1+1,") and ",cyst,0.75,0.75,1," in row


def test_the_likeliest_of_three_classes_is_not_disputed():
    classes = Classes(names=("clear", "cyst", "mass"), positive="mass")
    assert find_doubts(Labels(classes, np.array([0.3, 0.4, 0.3])), sample()).label.value < 0.5


@pytest.mark.parametrize(
    ("marked", "found", "label", "marks"),
    [
        ([HERE], [(*HERE, 1, 0)], 0, 0),
        ([HERE], [(*HERE, 0.9, 1), (*HERE, 0.1, 0)], 0.9, 0),
        ([HERE], [], None, 0.5),
        ([HERE], [(*THERE, 0.8, 0)], None, 0.9),
        ([HERE, THERE], [(*HERE, 1, 0)], 0, 0.5),
        ([], [(*THERE, 0.8, 1)], None, 0.8),
        ([], [], None, 0),
    ],
    ids=["right", "other class", "missed", "elsewhere", "one of two missed", "unmarked", "clear"],
)
def test_doubts_of_boxes(marked, found, label, marks):
    truth = sample(marks=tuple(Mark(box, "cyst") for box in marked))
    said = find_doubts(Boxes(CLASSES, np.array(found, float).reshape(-1, 6)), truth)
    assert (said.label and said.label.value, said.marks.value) == pytest.approx((label, marks))


@pytest.mark.parametrize(
    ("marked", "found", "doubt"),
    [(0, 0, 0), (0, 10, 0.4), (0, 20, 0.8), (0, None, 0.5), (None, 0, 0.8), (None, None, 0)],
    ids=["right", "half off", "elsewhere", "missed", "unmarked", "clear"],
)
def test_doubts_of_masks_on_a_coarser_grid(marked, found, doubt):
    def band(start):
        region = np.zeros((40, 40), bool)
        if start is not None:
            region[start : start + 20] = True
        return region

    truth = sample()
    if marked is not None:
        truth = replace(truth, marks=(Mark(HERE, "mass"),), masks={"mass": pack_region(band(marked))})
    maps = np.array([band(None), band(found)], np.float32)[:, ::2, ::2] * 0.8
    assert find_doubts(Masks(CLASSES, maps), truth).marks.value == pytest.approx(doubt)
