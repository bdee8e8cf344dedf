import numpy as np
import pytest
import torch

from gbray.models.tasks import TASKS
from gbray.tasks.trainer import Job
from gbray.training import stack


@pytest.mark.parametrize("room", [0, 10**9])
def test_a_batch_of_grey_images_has_the_channels_of_the_whole(room, monkeypatch):
    monkeypatch.setattr(stack, "_MOST_HOST_BYTES", room)
    images = [np.full((4, 4), 7, np.uint8), np.full((4, 4, 3), [1, 2, 3], np.uint8)] * 40
    stacked = stack.ImageStack(iter(images), torch.device("cpu"))
    assert stacked[torch.tensor([78])][0, :, 0, 0].tolist() == [7, 7, 7]
    assert torch.cat(list(stacked.batches(32)))[:, 2, 0, 0].tolist() == [7, 3] * 40


@pytest.mark.parametrize("name", ["detect", "classify"])
def test_images_that_do_not_fit_in_memory_train_to_the_same_weights(name, phantoms, tiny_detector, monkeypatch):
    task = TASKS[name]
    recipe = (
        tiny_detector | {"augment": {"close_mosaic": 0}} if name == "detect" else {"model": "paper-cnn", "crop": False}
    )
    params, samples = task.trainer.params_type(**recipe | {"epochs": 1}), phantoms.samples
    job = Job(
        task.trainer.steps(params)[0],
        0,
        task.scoring.find_classes(phantoms, None),
        samples[:30],
        samples[30:],
        task.trainer.initial(task.trainer.origin(params)),
    )
    held = task.trainer.fit(job).weights
    monkeypatch.setattr(stack, "_MOST_HOST_BYTES", 0)
    assert task.trainer.fit(job).weights.key == held.key
