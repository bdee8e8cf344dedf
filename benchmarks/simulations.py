"""Do the 95% intervals cover the truth, and do comparisons find real differences and no others?

Simulated test sets of 50 and of 200 patients, with several correlated images each, go through gbray's own metrics.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import expit, ndtri

from benchmarks.common import parse_arguments
from gbray.evaluation import Metrics, mean_of_defined, mean_over_folds, plain, weighted_mean
from gbray.evaluation.classification import Calls, auc, by_any_image, classification_metrics
from gbray.evaluation.comparisons import compare, paired_differences
from gbray.evaluation.detection import Matches, ranking_metrics, threshold_metrics
from gbray.evaluation.intervals import Resampling

SEED = 7
SIZES = (50, 200)
PAIR_SIZES = (20, *SIZES)
PREVALENCE = 0.3
POPULATION = 200_000
COVERAGE, FALSE_ALARMS, POWER = (0.92, 0.98), 0.07, 0.8
DESIGNS = ("one split", "5 folds", "3 sites", "resplit", "resplit folds")
SEED_COUNTS = (1, 3, 5)
FEATURES = 6
FEWER_DRAWS = 100
"""Where a simulation measures many models. Fewer draws than gbray's 1,000 only add noise."""

Random = np.random.Generator
Measure = Callable[[np.ndarray], list[Metrics]]
"""From weights, each seed's metrics."""
Scenario = Callable[[Random, np.ndarray, np.ndarray], Measure]


def cohort(random: Random, patients: int) -> tuple[np.ndarray, np.ndarray]:
    """For each image, its patient and whether they are ill. A patient has 1 to 5 images."""
    owner = np.repeat(np.arange(patients), random.integers(1, 6, patients))
    return owner, (random.random(patients) < PREVALENCE).astype(int)[owner]


def correlated(random: Random, owner: np.ndarray, *shape: int) -> np.ndarray:
    """Standard normal noise for each image, half of its variance being the patient's."""
    return (random.normal(size=(owner[-1] + 1, *shape))[owner] + random.normal(size=(len(owner), *shape))) / 2**0.5


def resample(owner: np.ndarray, ill: np.ndarray, **options: int) -> Resampling:
    return Resampling(owner.astype(str).tolist(), ill.astype(str).tolist(), positive="1", **options)


def calls_of(ill: np.ndarray, logits: np.ndarray) -> Calls:
    return Calls(ill, (logits > 0).astype(int), expit(np.column_stack([-logits, logits])))


def in_folds(rank: Callable[[np.ndarray], Metrics], owner: np.ndarray, fold: np.ndarray) -> Metrics:
    """As a study ranks: inside each fold, averaged by the folds' patients. `rank` gets which images are the fold's."""
    folds = [fold == one for one in np.unique(fold)]
    return mean_over_folds([rank(own) for own in folds], [len(np.unique(owner[own])) for own in folds])


def auc_among(calls: Calls, weights: np.ndarray, rows: np.ndarray) -> Metrics:
    among = Calls(calls.truth[rows], calls.predicted[rows], calls.probabilities[rows])
    return {"auc": auc(among, 1, weights[:, rows])}


def deal(owner: np.ndarray, ill: np.ndarray, folds: int) -> np.ndarray:
    """Each image's fold. Ill and well patients are dealt in turn, as a study stratifies them."""
    first = np.unique(owner, return_index=True)[1]
    return (np.argsort(np.argsort(ill[first], kind="stable")) % folds)[owner]


def classifier(area: float, random: Random, owner: np.ndarray, ill: np.ndarray, folds: int = 1) -> Measure:
    """With folds, each one's scores have a scale and an offset of their own, and only the ranking is judged."""
    gap, fold = 2**0.5 * ndtri(area), deal(owner, ill, folds)
    logits = gap * (gap * (ill - 0.5) + correlated(random, owner))
    if folds > 1:
        logits = logits * random.uniform(0.05, 1, folds)[fold] + random.normal(size=folds)[fold]
    images = calls_of(ill, logits)
    patients, first = by_any_image(images, owner.tolist(), 1)

    def measure(weights: np.ndarray) -> list[Metrics]:
        metrics = in_folds(partial(auc_among, images, weights), owner, fold)
        by_patient = in_folds(partial(auc_among, patients, weights[:, first]), owner[first], fold[first])
        metrics["patient_auc"] = by_patient["auc"]
        if folds == 1:
            pooled = classification_metrics(patients, 1, weights[:, first])
            metrics |= classification_metrics(images, 1, weights) | {f"patient_{name}": pooled[name] for name in pooled}
        return [{name: values for name, values in metrics.items() if "brier" not in name}]

    return measure


def detector(random: Random, owner: np.ndarray, ill: np.ndarray, folds: int = 1) -> Measure:
    """An ill patient's images hold a lesion each. Some are never found, and some patients draw more false boxes."""
    ease = correlated(random, owner)
    found = np.flatnonzero(ill & (ease > -1.3))
    false = np.repeat(np.arange(len(owner)), random.poisson(random.gamma(2, 0.2, owner[-1] + 1)[owner]))
    image, score = np.append(found, false), np.append(ease[found] + 1.8, random.normal(size=len(false)))
    hit = np.zeros((len(image), 10), bool)
    hit[: len(found), 0] = True
    best_first = np.argsort(-score)
    ranked, shown = (
        Matches(image[rows], expit(score[rows]), np.zeros(len(rows), int), hit[rows], ill[:, None])
        for rows in (best_first, best_first[: (score > 1).sum()])
    )

    def measure(weights: np.ndarray) -> list[Metrics]:
        def rank(rows: np.ndarray) -> Metrics:
            return {"map50": ranking_metrics(ranked, weights * rows)["map50"]}

        called = threshold_metrics(shown, weights) if folds == 1 else {}
        return [in_folds(rank, owner, deal(owner, ill, folds)) | called]

    return measure


def seeded(seeds: int, random: Random, owner: np.ndarray, ill: np.ndarray) -> Measure:
    """Each seed has a skill of its own, worth about 0.03 of AUC, and errors of its own."""
    shared = correlated(random, owner)
    models = [
        calls_of(ill, random.normal(1.5, 0.2) * (ill - 0.5) + 0.9 * shared + 0.44 * correlated(random, owner))
        for _ in range(seeds)
    ]
    return lambda weights: [{"auc": auc(calls, 1, weights)} for calls in models]


def coverage(name: str, scenario: Scenario, runs: int, populations: int = 1, **options: int) -> Iterator[float]:
    """Prints a row for each metric. The truth is the metric on a huge cohort, or its mean over many large ones."""
    random, known = np.random.default_rng([SEED, *name.encode()]), []
    for _ in range(populations):
        owner, ill = cohort(random, POPULATION if populations == 1 else POPULATION // 100)
        known += map(plain, scenario(random, owner, ill)(np.ones((1, len(owner)))))
    truth = {metric: np.mean([one[metric] for one in known]) for metric in known[0]}
    covered = defaultdict(list)
    for size in SIZES:
        for _ in range(runs):
            owner, ill = cohort(random, size)
            resampling = resample(owner, ill, **options)
            by_seed = scenario(random, owner, ill)(resampling.weights)
            for metric, figure in resampling.summarise(by_seed).items():
                draws = mean_of_defined(np.array([metrics[metric] for metrics in by_seed]))
                ends = (figure["low"], figure["high"]), np.percentile(draws[np.isfinite(draws)], [2.5, 97.5])
                covered[metric, size].append([low <= truth[metric] <= high for low, high in ends])
    for metric, value in truth.items():
        shares = [np.mean(covered[metric, size], 0) for size in SIZES]
        row(name, metric, f"{value:.3f}", *(f"{ours:.1%} ({percentiles:.1%})" for ours, percentiles in shares))
        yield from (ours for ours, _ in shares)


def draw_tests(random: Random, design: str, patients: int) -> list[np.ndarray]:
    """For each seed, (folds, patients): who is tested. Everyone else trains that fold."""
    tests = []
    for _ in range(max(SEED_COUNTS)):
        place = random.permutation(patients) / patients
        fold = np.digitize(place, [0.5, 0.8] if design == "3 sites" else [0.2, 0.4, 0.6, 0.8])
        tests.append(fold == np.unique(fold)[: 1 if design in ("one split", "resplit") else None, None])
    return tests if "resplit" in design else tests[:1] * len(tests)


def train_and_test(random: Random, features: np.ndarray, ill: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Each tested image's score along the direction between its fold's class means, which the seed knocks askew."""
    direction = (~tested * (ill - PREVALENCE)) @ features
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    direction += 0.15 * random.normal(size=FEATURES) + 0.05 * random.normal(size=direction.shape)
    return (direction @ features.T * tested).sum(0)


def study(random: Random, design: str, size: int, rivals: int, area: float) -> dict[tuple[str, int], float]:
    """One study's findings, by what was compared and the number of seeds.

    `same` is the reference with other seeds. A rival is as good, from features of its own, so that patients and
    training sets favour one or the other by chance. `better` has a stronger signal.
    """
    patients = size * (5 if design in ("one split", "resplit") else 1)
    owner, ill = cohort(random, patients)
    common = correlated(random, owner, FEATURES)

    def features(best: float) -> np.ndarray:
        signal = ill[:, None] * ndtri(best) * (2 / FEATURES) ** 0.5
        return signal + 0.8 * common + 0.6 * correlated(random, owner, FEATURES)

    inputs = dict.fromkeys(("reference", "same"), features(area)) | {"better": features(area + 0.13)}
    inputs |= {f"rival {number}": features(area) for number in range(rivals)}
    tests = [tested[:, owner] for tested in draw_tests(random, design, patients)]
    ever = np.any(tests, (0, 1))
    resampling = resample(owner[ever], ill[ever], draws=FEWER_DRAWS)
    aucs: dict[str, list[np.ndarray]] = defaultdict(list)
    for tested in tests:
        rows = tested.any(0)
        weights, fold = resampling.weights[:, rows[ever]], tested.argmax(0)[rows]
        for arm, seen in inputs.items():
            calls = calls_of(ill[rows], train_and_test(random, seen, ill, tested)[rows])
            aucs[arm].append(in_folds(partial(auc_among, calls, weights), owner[rows], fold)["auc"])
    families = {"same": ["same"], "rival": ["rival 0"], "several": [arm for arm in inputs if arm != "better"][1:]}
    findings = {}
    for seeds in SEED_COUNTS:
        one_split = design == "one split" or (design == "resplit" and seeds == 1)
        share = None if one_split else 1 - tests[0].mean()
        for family, others in (families | {"better": ["better"]}).items():
            arms = {arm: dict(enumerate(aucs[arm][:seeds])) for arm in ("reference", *others)}
            found = compare(resampling, "auc", arms, reference="reference", training_share=share)
            wanted = ("better",) if family == "better" else ("better", "worse")
            findings[family, seeds] = float(any(one.outcome in wanted for one in found))
            if seeds == 1:
                findings[f"{family} models", 1] = float(any(one.these_models in wanted for one in found))
    arms = {arm: dict(enumerate(aucs[arm])) for arm in ("reference", "rival 0")}
    naive = compare(resampling, "auc", arms, reference="reference", training_share=None)
    findings["uncorrected", 0] = float(any(one.outcome != "no clear difference" for one in naive))
    return findings | {("gap", 0): np.mean(aucs["better"], 0)[0] - np.mean(aucs["reference"], 0)[0]}


def comparisons(design: str, size: int, runs: int, rivals: int = 1, area: float = 0.8) -> tuple[float, float]:
    """Prints a row. Returns the highest rate of false alarms, and the power with the most seeds."""
    random = np.random.default_rng([SEED, size, rivals, round(100 * area), *design.encode()])
    studies = [study(random, design, size, rivals, area) for _ in range(runs)]
    rate = {key: np.nanmean([one[key] for one in studies]) for key in studies[0]}
    cells = [
        f"({rate[f'{family} models', 1]:.1%}) " + " / ".join(f"{rate[family, seeds]:.1%}" for seeds in SEED_COUNTS[1:])
        for family in ("same", "rival", "several", "better")
    ]
    row(design, size, rivals + 2, area, *cells, f"{rate['gap', 0]:.2f}", f"{rate['uncorrected', 0]:.1%}")
    # One split compares arms on its own training set, which really does favour one rival or the other.
    equal = ("same",) if design == "one split" else ("same", "rival", "several")
    alarms = [rate[family, seeds] for family in equal for seeds in SEED_COUNTS]
    return max(alarms), rate["better", max(SEED_COUNTS)]


def two_classifiers(
    likeness: float, areas: tuple[float, float], random: Random, owner: np.ndarray, ill: np.ndarray
) -> Measure:
    """Their noise correlates by `likeness`, so they tend to err on the same images."""
    shared, models = correlated(random, owner), []
    for area in areas:
        noise = likeness**0.5 * shared + (1 - likeness) ** 0.5 * correlated(random, owner)
        models.append(calls_of(ill, 2**0.5 * ndtri(area) * (ill - 0.5) + noise))

    def measure(weights: np.ndarray) -> list[Metrics]:
        called = [classification_metrics(calls, 1, weights) for calls in models]
        return [
            {"auc": auc(calls, 1, weights), "accuracy": own["accuracy"], "recall": own["recall"]}
            for calls, own in zip(models, called, strict=True)
        ]

    return measure


def two_detectors(random: Random, owner: np.ndarray, ill: np.ndarray) -> Measure:
    models = [detector(random, owner, ill) for _ in range(2)]
    return lambda weights: [{"map50": measure(weights)[0]["map50"]} for measure in models]


def two_segmenters(random: Random, owner: np.ndarray, ill: np.ndarray) -> Measure:
    """An ill patient's images have a region. Its Dice is mostly near 0.8, and 0 where a model misses it."""
    shared = correlated(random, owner)
    eases = [(shared + correlated(random, owner)) / 2**0.5 for _ in range(2)]
    dices = [np.where(ill, expit(1.5 + 0.7 * ease) * (ease > -1.5), np.nan) for ease in eases]
    return lambda weights: [{"dice": weighted_mean(own, weights)} for own in dices]


def verdicts(name: str, scenario: Scenario, runs: int, wanted: tuple[str, ...] = ("better", "worse")) -> list[float]:
    """Prints a row for each metric: how often `gbray compare` gives a `wanted` finding, of the runs that have one."""
    random, found = np.random.default_rng([SEED, *name.encode()]), defaultdict(list)
    for size in PAIR_SIZES:
        for _ in range(runs):
            owner, ill = cohort(random, size)
            resampling = resample(owner, ill)
            first, second = scenario(random, owner, ill)(resampling.weights)
            for metric, difference in paired_differences(resampling, first, second).items():
                found[metric, size].append(difference.finding in wanted)
    for metric in dict.fromkeys(metric for metric, _ in found):
        row(name, metric, *(f"{np.mean(found[metric, size]):.1%}" for size in PAIR_SIZES))
    return [float(np.mean(own)) for own in found.values()]


def false_verdicts(runs: int) -> float:
    """Prints the table for `gbray compare`. Returns the highest rate among equally good models."""
    row("Two models", "Metric", *(f"{size} patients" for size in PAIR_SIZES))
    rates = [
        *verdicts("Both AUC 0.85, errors correlate by 0.5", partial(two_classifiers, 0.5, (0.85, 0.85)), runs),
        *verdicts("Both AUC 0.95, errors correlate by 0.9", partial(two_classifiers, 0.9, (0.95, 0.95)), runs),
        *verdicts("Equally good detectors", two_detectors, runs),
        *verdicts("Equally good segmenters", two_segmenters, runs),
    ]
    verdicts("AUC 0.80 and 0.90", partial(two_classifiers, 0.5, (0.8, 0.9)), runs, wanted=("better",))
    return max(rates)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> bool:
    runs = 100 if parse_arguments(__doc__).short else 1000
    # The targets are for 1,000 runs. Fewer get room for their own sampling error.
    slack = 0 if runs == 1000 else 3 * (0.05 * 0.95 / runs) ** 0.5
    row("Model", "Metric", "Truth", *(f"Covered, {size} patients (by percentiles)" for size in SIZES))
    covered = [
        *coverage("AUC 0.85", partial(classifier, 0.85), runs),
        *coverage("AUC 0.95", partial(classifier, 0.95), runs),
        *coverage("Detector", detector, runs),
        *coverage("AUC 0.85, 3 folds", partial(classifier, 0.85, folds=3), runs),
        *coverage("AUC 0.85, 5 folds", partial(classifier, 0.85, folds=5), runs),
        *coverage("AUC 0.95, 5 folds", partial(classifier, 0.95, folds=5), runs),
        *coverage("Detector, 5 folds", partial(detector, folds=5), runs),
        *coverage("3 seeds", partial(seeded, 3), runs, populations=runs, draws=FEWER_DRAWS),
        *coverage("5 seeds", partial(seeded, 5), runs, populations=runs, draws=FEWER_DRAWS),
    ]
    print("\nCalled different with (1 seed, as trained models) 3 / 5 seeds. As recipes, never with 1 seed.")
    findings = ("Identical", "Equally good", "Any arm", "Really better", "by AUC", "Equally good, uncorrected")
    row("Design", "Patients", "Arms", "Best AUC", *findings)
    rates = {(design, size): comparisons(design, size, runs) for design in DESIGNS for size in SIZES}
    many, _ = comparisons("5 folds", SIZES[0], runs, rivals=17)
    # Near chance, models depend most on their training sets, and overlapping splits mislead most.
    weak = [comparisons(design, SIZES[0], runs, area=0.55)[0] for design in DESIGNS]
    alarms = max(many, *weak, *(alarm for alarm, _ in rates.values()))
    power = min(rates[design, SIZES[-1]][1] for design in DESIGNS)
    print("\nHow often gbray compare calls one model better.")
    wrong = false_verdicts(runs)
    checks = {
        f"Most false verdicts {wrong:.1%}, target {FALSE_ALARMS:.0%}": wrong <= FALSE_ALARMS + slack,
        f"Lowest coverage {min(covered):.1%}, target {COVERAGE[0]:.0%}": min(covered) >= COVERAGE[0] - slack,
        f"Highest coverage {max(covered):.1%}, target {COVERAGE[1]:.0%}": max(covered) <= COVERAGE[1] + slack,
        f"Most false alarms {alarms:.1%}, target {FALSE_ALARMS:.0%}": alarms <= FALSE_ALARMS + slack,
        f"Least power with 200 patients and 5 seeds {power:.1%}, target {POWER:.0%}": power >= POWER - slack,
    }
    print("", *(line + ("" if met else " MISSED") for line, met in checks.items()), sep="\n")
    return all(checks.values())


if __name__ == "__main__":
    sys.exit(not main())
