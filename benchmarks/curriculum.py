"""The zoom curriculum against plain training at equal compute, on breast-lesions-usg and then on busi.

The curriculum's variants are chosen among on validation scores alone. Only the best is tested, beside plain training.
Stages are kept in `build/benchmarks`, so an interrupted run goes on.
"""

import os
import time
from statistics import fmean, stdev

import torch

import gbray
from benchmarks.common import BUILD, breast_study, data_folder, parse_arguments
from gbray.evaluation.comparisons import compare
from gbray.report.testing import Case, Scorer
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.chains import make_chain
from gbray.study.store.stages import Record, StageStore
from gbray.tasks.outputs import Boxes
from gbray.tasks.trainer import Job

CHOOSING_SEEDS, SEEDS = 3, 5


def curriculum(size, epochs, full_epochs, jitter=0, replay=0):
    zooms = [{"view": f"zoom{factor}", "image_size": size, "epochs": epochs} for factor in (2, 3, 4)]
    return {"curriculum": [*zooms, {"view": "full", "epochs": full_epochs}], "jitter": jitter, "replay": replay}


PLAIN = {"plain": {"epochs": 24}}
VARIANTS = {
    "as in the paper": curriculum(128, 2, 17),
    "smaller inputs": curriculum(96, 3, 17),
    "smaller inputs and jitter": curriculum(96, 3, 17, jitter=0.8),
    "all three": curriculum(96, 3, 17, jitter=0.8, replay=0.3),
}


def validate(inputs, arm, seeds):
    """Trains as a study would, but tests nothing, and counts CPU time so that other work does not tilt the count."""
    store, dataset, records, seconds = StageStore(inputs.study.storage), inputs.dataset, [], 0
    (split,), (initial,) = inputs.splits, inputs.initial.values()
    for seed in range(seeds):
        for stage in make_chain(inputs, arm, split, 0, seed, {}).stages:
            if not store.record(stage.key):
                given = dataset.take(split.train), dataset.take(split.val), initial
                parent, started = stage.parent and store.weights(stage.parent), time.process_time()
                found = vars(inputs.study.trainer.fit(Job(stage.step, seed, inputs.classes, *given, parent)))
                weights, spent = found.pop("weights"), time.process_time() - started
                found["verdicts"] = [output.to_json() for output in found.pop("held_out")]
                store.commit(stage.key, Record(time.time(), spent, weights.settings, **found), weights)
            seconds += store.record(stage.key).seconds
        records.append(store.record(stage.key))
    scores = [record.val["map50"] for record in records]
    print(f"{arm}, {seeds} seeds: val mAP50 {spread(scores)}, {seconds / seeds:.0f} core-seconds each", flush=True)
    return records


def compare_on_validation(inputs, records):
    """As a study compares arms on its test set. It does not allow for the choice among the variants."""
    val = inputs.splits[0].val
    scorer, arms = Scorer(inputs.study.scoring(inputs.classes), inputs.dataset, val), {}
    for arm, own in records.items():
        cases = [
            Case(index, raw := Boxes.from_json(inputs.classes, verdict), raw, None, seed)
            for seed, record in enumerate(own)
            for index, verdict in zip(val, record.verdicts, strict=True)
        ]
        arms[arm] = {seed: metrics["map50"] for seed, metrics in scorer.by_seed(cases).items()}
    (one,) = compare(scorer.resampling, "map50", arms, reference="plain", training_share=None)
    print(f"On validation: {one.difference:+.3f} ({one.low:+.3f} to {one.high:+.3f}), {one.outcome}", flush=True)


def spread(values):
    return f"{fmean(values):.3f} (SD {stdev(values):.3f})"


def main():
    parse_arguments(__doc__)
    torch.set_num_threads(1)
    os.environ |= {"GBRAY_HOME": str(BUILD / "curriculum"), "MLFLOW_TRACKING_URI": ""}
    study = breast_study(params={"image_size": 128}, storage=os.environ["GBRAY_HOME"])
    inputs = gather_inputs(parse_study(study | {"arms": PLAIN | VARIANTS}))
    inputs.study.trainer.warm_up()
    records = {arm: validate(inputs, arm, CHOOSING_SEEDS) for arm in PLAIN | VARIANTS}
    best = max(VARIANTS, key=lambda arm: fmean(record.val["map50"] for record in records[arm]))
    arms = PLAIN | {best: VARIANTS[best]}
    compare_on_validation(inputs, {arm: validate(inputs, arm, SEEDS) for arm in arms})
    summary = gbray.run(**study, arms=arms, seeds=SEEDS, out=BUILD / "curriculum/out")
    print(*summary.seed_table(), *summary.sentences, sep="\n")

    arm, results = summary.winner.arm, []
    for seed in range(SEEDS):
        model = f"{gbray.run(**study, arms={arm: arms[arm]}, seeds=[seed]).out}/model"
        results.append(gbray.evaluate(model, data_folder("busi"), "data.patient=none"))
        print(f"Seed {seed}: {results[-1].verdict} Report: {results[-1].out}", flush=True)
    for name in ("map50", "recall", "specificity"):
        print(f"'{arm}' on busi: {name} {spread([one.test[name]['value'] for one in results])}")
    print(f"Unfamiliar: {fmean(one.unfamiliar for one in results):.2f}; left out: {results[0].left_out}")


if __name__ == "__main__":
    main()
