from dataclasses import replace

from gbray.classify.params import ClassifyParams
from gbray.classify.task import CLASSIFY
from gbray.tasks.trainer import Job
from gbray.training.monitor import Monitor


class Keeper(Monitor):
    def __init__(self, start=None):
        self.start, self.saved = start, []

    def wants_checkpoint(self):
        return True

    def save_checkpoint(self, content, ends_rung):
        self.saved.append(content)

    def load_checkpoint(self):
        return self.start


def test_a_gan_that_goes_on_from_a_checkpoint_ends_as_the_whole_run_did(phantoms):
    task, gan = CLASSIFY, {"epochs": 3, "image_size": 16, "width": 4}
    params = ClassifyParams(model="paper-cnn", crop=False, synthetic=1, gan=gan)
    given = (
        task.scoring.find_classes(phantoms, None),
        phantoms.samples,
        (),
        task.trainer.initial(task.trainer.origin(params)),
    )
    job = Job(task.trainer.steps(params)[0], 0, *given, monitor=Keeper())
    whole, second = task.trainer.fit(job), Keeper(job.monitor.saved[0])
    resumed = task.trainer.fit(replace(job, monitor=second))
    assert len(second.saved) == 2 and len(resumed.curves) == 3
    assert resumed.weights.key == whole.weights.key
