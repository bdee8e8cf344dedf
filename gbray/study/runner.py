"""A whole study: inputs, stages, results, registration."""

from rich.console import Console

from gbray import storage
from gbray.data.dataset import DataError
from gbray.data.tables import to_csv
from gbray.errors import InputError, StudyFailedError
from gbray.report.summary import Summary
from gbray.study.inputs import Inputs, gather_inputs, storage_root
from gbray.study.logbook import Logbook
from gbray.study.plan import Plan
from gbray.study.progress import Progress
from gbray.study.publish import publish
from gbray.study.schedule import Schedule
from gbray.study.spec import Study
from gbray.study.stages import StageStore
from gbray.study.worker import Workbench

_TABLES = ("split.csv", "predictions.csv", "problems.csv", "arms.csv")


def run_study(study: Study, out: str | None) -> Summary:
    """The log gets counts and scores. File names and patient ids go to `out` alone."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    folder = f"{storage_root(study)}/studies/{study.title}"
    out = out and storage.resolve(out)
    if out:
        _check_out(out, study)
    inputs = _gather(study, out or folder)
    out = out or f"{folder}/{inputs.key[:12]}"
    console.print(_describe(inputs))
    logbook = Logbook(inputs)
    console.print(f"Trials in MLflow (gbray ui): {logbook.run.address}\nResults go to {out}")
    try:
        plan, stages = _run_plan(inputs, logbook, out, console)
        return publish(plan, stages, logbook, out)
    except BaseException as error:
        logbook.run.abandon("FAILED" if isinstance(error, Exception) else "KILLED")
        raise


def _check_out(out: str, study: Study) -> None:
    if out == study.data.path or study.data.path in (f"{out}/{name}" for name in _TABLES):
        raise InputError("--out would write among the data's own files. Choose another folder.")
    try:
        storage.write(f"{out}/.writable", b"")
        storage.remove(f"{out}/.writable")
    except OSError as error:
        raise InputError(f"Cannot write to --out {out}: {error}") from None


def _gather(study: Study, out: str) -> Inputs:
    try:
        inputs = gather_inputs(study)
    except DataError as error:
        rows = [(problem.name, problem.row, problem.cause) for problem in error.problems]
        storage.write(f"{out}/problems.csv", to_csv(["file", "row", "problem"], rows))
        raise InputError(f"{error}\nThe files are named in {out}/problems.csv") from None
    storage.remove(f"{out}/problems.csv")
    return inputs


def _describe(inputs: Inputs) -> str:
    samples, classes, first = inputs.dataset.samples, inputs.classes, inputs.splits[0]
    patients = len({sample.patient for sample in samples})
    owners = f"of {patients} patients" if inputs.dataset.has_patients else "with no patient ids"
    negative = f"; negative: {classes.negative}" if classes.negative else ""
    val = f"{len(first.val)} val, " if first.val else ""
    which = "Split" if len(inputs.splits) == 1 else f"First of {len(inputs.splits)} splits"
    return (
        f"{inputs.study.title}: {len(samples)} images {owners}. "
        f"Classes: {', '.join(classes.names)}; positive: {classes.positive}{negative}.\n"
        f"{which}: {len(first.train)} train, {val}{len(first.test)} test."
        + (
            f"\nThe initial model knows the patients of {len(inputs.seen)} images, so none is tested."
            if inputs.seen
            else ""
        )
    )


def _run_plan(inputs: Inputs, logbook: Logbook, out: str, console: Console) -> tuple[Plan, dict[str, int]]:
    plan, progress = Plan(inputs, StageStore(storage_root(inputs.study))), Progress(console)

    def on_change(schedule: Schedule) -> None:
        progress.update(schedule)
        logbook.update(plan)

    schedule = Schedule(plan, on_change)
    storage.remove(f"{out}/failures.txt")
    try:
        if not schedule.is_over:
            with progress:
                on_change(schedule)
                _execute(inputs, schedule, console)
    except StudyFailedError as error:
        raise StudyFailedError(f"{error}\nThe tracebacks are in {out}/failures.txt") from None
    finally:
        if schedule.tracebacks:
            storage.write(f"{out}/failures.txt", "\n".join(schedule.tracebacks).encode())
        logbook.update(plan)
    return plan, schedule.counts


def _execute(inputs: Inputs, schedule: Schedule, console: Console) -> None:
    # Imported here because a study whose stages are all stored needs no Ray.
    from gbray.study import cluster
    from gbray.study.folds import run_folds
    from gbray.study.resources import fit_share, possible_nodes

    study, store = inputs.study, schedule.plan.store
    initial = {weights.key: weights for weights in inputs.initial.values()}
    bench = Workbench(study.task, inputs.dataset, inputs.classes, initial, store)
    with cluster.connected():
        share = fit_share(study.resources, possible_nodes(), schedule.plan.width(), study.method.trains_networks)
        cluster.check_shared(store.root)
        each = f"{share.workers} workers, each with " if share.workers > 1 else ""
        console.print(f"Up to {share.at_once} at once, each with {each}{share.cpus:g} CPUs and {share.gpus:g} GPUs.")
        if study.method.trains_networks:
            from gbray.study.trials import run_trials

            run_trials(schedule, bench, share)
        else:
            run_folds(schedule, bench, share)
