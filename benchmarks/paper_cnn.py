"""gbray's loop beside a plain PyTorch DataLoader script, training the gallstone paper's CNN on gallbladder-ultrasound.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.paper_cnn [--short]

Both use the paper's recipe at 224 px with the same split and cores, and validate each epoch. The times run from files
to trained weights. The script's DataLoader is tried with and without a worker process, and the faster counts.
"""

import sys
import time
from typing import Any

import cv2
import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from benchmarks.common import CORES, ROOT, data_folder, in_fresh_process, meets, parse_arguments
from gbray.data.splits import Splitter
from gbray.models.tasks import TASKS
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.tasks.trainer import Job

EPOCHS = 3


def recipe(every: int) -> tuple[Any, Job]:
    """The paper's training job, on every `every`-th image."""
    overrides = [f"data={data_folder('gallbladder-ultrasound')}", f"params.epochs={EPOCHS}"]
    study = parse_study(read_document(str(ROOT / "jobs/gallstone-heads.yaml"), overrides, {}))
    task, dataset = study.trainer, TASKS[study.task].load(study.data)
    params, (split,) = (
        task.adapt(study.params_of("pool-adam", {}), dataset),
        Splitter(dataset, study.split, {}).draw([0]),
    )
    sides = dataset.take(split.train[::every]), dataset.take(split.val[::every])
    return task, Job(
        task.steps(params)[0], 0, study.scoring.find_classes(dataset, None), *sides, task.initial(task.origin(params))
    )


def run_ours(every: int) -> dict[str, float]:
    task, job = recipe(every)
    task.warm_up()
    started = time.perf_counter()
    fitted = task.fit(job)
    return {"seconds": time.perf_counter() - started, "loss": fitted.curves[-1]["train_loss"], "auc": fitted.val["auc"]}


class Files(torch.utils.data.Dataset):
    def __init__(self, samples: Any, positive: str) -> None:
        folder = data_folder("gallbladder-ultrasound")
        self.rows = [(str(folder / sample.name), float(sample.label == positive)) for sample in samples]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        path, label = self.rows[index]
        image = cv2.normalize(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None, 0, 255, cv2.NORM_MINMAX)
        return torch.from_numpy(cv2.resize(cv2.equalizeHist(image), (224, 224)))[None] / 255, torch.tensor([label])


def run_plain(every: int, workers: int) -> dict[str, float]:
    _, job = recipe(every)
    torch.manual_seed(0)
    started = time.perf_counter()
    network = nn.Sequential()
    for before, after in ((1, 32), (32, 32), (32, 32), (32, 64), (64, 64)):
        network.extend([nn.Conv2d(before, after, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)])
    network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64)])
    network.extend([nn.ReLU(), nn.Linear(64, 1)])
    files = [Files(side, job.classes.positive) for side in (job.train, job.val)]
    options = {"batch_size": 32, "num_workers": workers, "persistent_workers": workers > 0}
    training, validation = (torch.utils.data.DataLoader(side, shuffle=side is files[0], **options) for side in files)
    share = np.mean([label for _, label in files[0].rows])
    criterion = nn.BCEWithLogitsLoss(torch.tensor(0.5 / (1 - share)), pos_weight=torch.tensor((1 - share) / share))
    optimizer, best = torch.optim.Adam(network.parameters(), job.step.params["lr"]), 0.0
    for _ in range(EPOCHS):
        total = 0.0
        for images, labels in training:
            optimizer.zero_grad()
            loss = criterion(network(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item() / len(training)
        with torch.no_grad():
            scores = torch.cat([network(images) for images, _ in validation])
        best = max(best, roc_auc_score([label for _, label in files[1].rows], scores))
    return {"seconds": time.perf_counter() - started, "loss": total, "auc": best}


def main() -> None:
    every, here = 12 if parse_arguments(__doc__).short else 4, "benchmarks.paper_cnn"
    ours = in_fresh_process(here, "run_ours", True, every=every)
    plain = {workers: in_fresh_process(here, "run_plain", False, every=every, workers=workers) for workers in (0, 1)}
    workers = min(plain, key=lambda count: plain[count]["seconds"])
    tuned = in_fresh_process(here, "run_plain", True, every=every, workers=workers)
    print(f"One image in {every}, {EPOCHS} epochs, {CORES} cores\n  gbray {ours}\n  plain, by workers {plain}")
    print(f"Speed with gbray's allocator settings on the peer: {tuned['seconds'] / ours['seconds']:.3f}")
    sys.exit(not meets("Speed", plain[workers]["seconds"] / ours["seconds"], 2.5))


if __name__ == "__main__":
    main()
