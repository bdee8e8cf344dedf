"""A fold's two stages: what all methods share, then one method with its grid search."""

import numpy as np

from gbray.data.audit.copies import link_patients
from gbray.evaluation import mean_over_folds, plain
from gbray.evaluation.classification import Calls, auc, classification_metrics
from gbray.mil.features import fit_palette
from gbray.mil.groups import feature_weights, group_aucs, group_shares
from gbray.mil.instances import BagMaker
from gbray.mil.methods import METHODS, make_method
from gbray.mil.params import PAPER, Instances
from gbray.mil.predictor import METHOD, REDUCER, bag_members, joined
from gbray.mil.reduction import BagReducer
from gbray.mil.search import inner_folds, search_grid
from gbray.tasks.outputs import Labels, Output
from gbray.tasks.trainer import Fitted, Job
from gbray.tasks.weights import Weights, prefixed

_GROUP_FOLDS = 5
_POOLED = "Each image was given its {}'s verdict, so the figures by image do not describe single frames."


def fit_reduction(job: Job) -> Fitted:
    """The palette, the scaling and the PCA, from the training fold. Its reduced bags are kept for the methods."""
    instances = _instances(job)
    arrays: dict[str, np.ndarray] = {}
    maker = BagMaker(instances, arrays)
    if instances.features == PAPER:
        patches = [maker.patches_of(sample) for sample in job.train]
        arrays["palette"] = fit_palette(np.concatenate(patches), job.seed)
    bags = maker.bags_of(job.train)
    weights, figures = _weigh_groups(job, bags) if job.step.params.get("groups") == "weighted" else (None, {})
    reducer = BagReducer(job.step.params["variance"]).fit(bags, weights=weights)
    arrays |= prefixed(reducer.to_arrays(), REDUCER)
    arrays |= {"bags": np.concatenate(reducer.transform(bags)), "ends": np.cumsum([len(bag) for bag in bags])}
    return Fitted(Weights({}, arrays), val=figures)


def _weigh_groups(job: Job, bags: list[np.ndarray]) -> tuple[np.ndarray, dict[str, float]]:
    is_positive = np.array([sample.label == job.classes.positive for sample in job.train])
    # Other folds than the grid search's, whose scores would otherwise be of the very choice made here.
    folds = inner_folds(is_positive, link_patients(job.train), _GROUP_FOLDS, job.seed + 1)
    aucs = group_aucs(bags, is_positive, folds)
    shares = group_shares(aucs)
    figures = {
        f"groups/{group}/{name}": own[group] for group in aucs for name, own in (("auc", aucs), ("share", shares))
    }
    return feature_weights(shares), figures


def fit_method(job: Job) -> Fitted:
    """Its score is the accuracy of the grid search's inner folds, which keep patients together too."""
    params = job.step.params
    arrays = dict(job.parent.arrays) if job.parent else {}
    if job.parent:
        bags = np.split(arrays.pop("bags"), arrays.pop("ends")[:-1])
    else:
        bags = BagMaker(_instances(job), {}).bags_of(job.train)
    members = bag_members(job.train, params["bag"])
    is_positive = np.array([sample.label == job.classes.positive for sample in job.train])
    shares = np.array([is_positive[rows].mean() for rows in members])
    labels = (shares > 0 if job.classes.patient_rule == "any" else shares >= 0.5).astype(int)
    groups = link_patients(job.train)[[rows[0] for rows in members]]

    estimator = make_method(params["method"], **({"kernel": params["kernel"]} if params["kernel"] else {}))
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=job.seed)
    grid = METHODS[params["method"]].grid | params["grid"]
    found = search_grid(estimator, grid, joined(bags, members), labels, groups, params["inner_folds"], job.seed)

    # By image also when bags are patients, so that all arms' scores compare.
    rows = np.concatenate(members)
    bag_of = np.repeat(np.arange(len(members)), list(map(len, members)))
    positive = found.probabilities[bag_of]
    calls = Calls(
        is_positive[rows].astype(int), (positive > 0.5).astype(int), np.column_stack([1 - positive, positive])
    )
    held_out = [np.isin(bag_of, test) for _, test in inner_folds(labels, groups, params["inner_folds"], job.seed)]
    aucs = [{"auc": auc(calls, 1, is_held_out[None] * 1.0)} for is_held_out in held_out]
    ranked = mean_over_folds(aucs, [is_held_out.sum() for is_held_out in held_out])
    val = plain(ranked | classification_metrics(calls, 1, np.ones((1, len(rows)))))
    settings = {name: params[name] for name in (*Instances.model_fields, "variance", "bag", "method")}
    settings |= {"method_params": found.estimator.get_params(), "needs_region": all(one.marks for one in job.train)}
    settings["frames"] = max(map(len, members)) if params["bag"] == "clip" else None
    weights = Weights(settings, arrays | prefixed(found.estimator.to_arrays(), METHOD))
    outputs: list[Output] = [Labels(job.classes, row) for row in calls.probabilities[np.argsort(rows)]]
    notes = [] if params["bag"] == "image" else [_POOLED.format(params["bag"])]
    return Fitted(weights, val["accuracy"], val, settled=found.params, notes=notes, held_out=outputs)


def _instances(job: Job) -> Instances:
    return Instances(**{name: job.step.params[name] for name in Instances.model_fields})
