"""A whole study: checks, inputs, stages, results, registration."""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pkgutil import resolve_name

from rich.console import Console

from gbray.core import storage
from gbray.core.errors import DamagedStageError, InputError, SetupError, StudyFailedError, is_full
from gbray.core.storage.outages import OutageError, waiting
from gbray.models.tasks import TASKS
from gbray.report.out import check_study_out, naming_problems, write_failure
from gbray.report.summary.learning_curve import LearningCurve
from gbray.report.summary.study import Summary
from gbray.runtime.resources import fit_share
from gbray.study import preflight
from gbray.study.clock import Clock, OutOfTimeError
from gbray.study.config.spec import Study
from gbray.study.inputs import Inputs, gather_inputs, storage_root
from gbray.study.planning.ensembles import EnsemblePlan
from gbray.study.planning.learning_curve import CurvePlan
from gbray.study.planning.plan import Plan
from gbray.study.planning.regions import RegionPlan
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.progress import Progress
from gbray.study.reporting.learning_curve import measure_curve
from gbray.study.reporting.publish import FAILURES, STOPPED_EARLY, failures_text, publish
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.store.usage import Claim, has_run
from gbray.study.tracker import Tracker
from gbray.study.worker import StageWorker
from gbray.tracking.store import check_tracking, single_requests
from gbray.tracking.ui import local_address, ui_address

_MOST_REPAIRS = 100
_WAITING_FOR_TWIN = "The same study is running already. Waiting for it, to reuse its stages."


def run_study(study: Study, out: str | None, started: float | None = None) -> Summary:
    """The log gets counts and scores. File names and patient ids go to `out` alone."""
    clock = Clock(study.time_limit, started)
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    study = study.model_copy(update={"storage": study.storage or storage.default_root()})
    folder = f"{storage_root(study)}/studies/{study.title}"
    out = out and storage.resolve(out)
    with ExitStack() as stack:
        stack.enter_context(single_requests())
        _check_setup(study, out, stack)
        stack.enter_context(waiting())
        stack.enter_context(_resumable())
        ray = stack.enter_context(ExitStack())
        with naming_problems(out or folder):
            inputs = gather_inputs(study, _has_gpus, lambda planned: _start_early(planned, ray))
        out = out or f"{folder}/{inputs.key[:12]}"
        warnings = [f"Warning: {one.message}" for one in inputs.audit.findings if one.severity == "warning"]
        console.print(_describe(inputs), *warnings, sep="\n")
        # Two drivers of the very same study would both create its MLflow runs.
        stack.enter_context(storage.locked(inputs.key, lambda: console.print(_WAITING_FOR_TWIN)))
        tracker = stack.enter_context(Tracker(inputs))
        console.print(_link_to_trials(tracker), f"Results go to {out}", sep="\n")
        clock.set_aside_for_closing()
        for _ in range(_MOST_REPAIRS):
            try:
                schedule, curve = _run_plans(inputs, tracker, out, console, clock, ray)
                ray.close()
                tracker.flush()
                return publish(schedule, tracker, out, clock, curve)
            except DamagedStageError as error:
                console.print(f"{error} It runs again.")
        raise SetupError("The study's storage keeps losing stages.")


def _check_setup(study: Study, out: str | None, stack: ExitStack) -> None:
    preflight.checkpoint_seconds()
    preflight.check_storage(storage_root(study))
    storage.close_store(storage_root(study))
    if out:
        check_study_out(out, study.data)
    check_tracking()
    if _has_a_cluster():
        from gbray.runtime import cluster

        stack.enter_context(cluster.connected())
        preflight.check_cluster(study, storage_root(study))


def _start_early(study: Study, stack: ExitStack) -> None:
    """A new study is sure to need Ray. Starting it is mostly waiting, in which torch can load."""
    if _has_a_cluster() or has_run(storage_root(study), study.title) or study.trainer.runs_as != "trials":
        return
    from gbray.runtime import cluster

    with ThreadPoolExecutor(1) as pool:
        # Not timm: it would note the home folder, which is another while Ray starts.
        pool.submit(import_module, "torchvision")
        stack.enter_context(cluster.connected())


def _has_a_cluster() -> bool:
    return bool(os.environ.get("RAY_ADDRESS")) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def _has_gpus() -> bool:
    if _has_a_cluster():
        from gbray.runtime import cluster

        return any(node.gpus and node.cpus for node in cluster.possible_nodes())
    # Asking torch would take seconds, before Ray has even begun to start.
    return os.environ.get("CUDA_VISIBLE_DEVICES") != "" and shutil.which("nvidia-smi") is not None


@contextmanager
def _resumable() -> Iterator[None]:
    advice = "Finished stages are kept. Once this is mended, the same command resumes the study."
    try:
        yield
    except SetupError as error:
        raise StudyFailedError(f"{error}\n{advice}") from None
    except OSError as error:
        if not (isinstance(error, OutageError) or is_full(error)):
            raise
        raise StudyFailedError(f"{SetupError.of(error)}\n{advice}") from None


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
        + (f"\nRecipes to try: {', '.join(recipe.name for recipe in inputs.recipes)}." if inputs.recipes else "")
        + (
            f"\nAn earlier model knows the patients of {len(inputs.seen)} images, so none is tested."
            if inputs.seen
            else ""
        )
    )


def _link_to_trials(tracker: Tracker) -> str:
    if address := ui_address():
        return f"Trials in MLflow: {address}/{tracker.run.view.address}"
    return f"Trials in MLflow (gbray ui): {local_address()}/{tracker.run.view.address}"


def _run_plans(
    inputs: Inputs, tracker: Tracker, out: str, console: Console, clock: Clock, ray: ExitStack
) -> tuple[Schedule, LearningCurve | None]:
    """The study's own plan, after that of its region model and before that of its learning curve, if it has those."""
    study, store = inputs.study, StageStore(storage_root(inputs.study))
    run = partial(_run_plan, tracker=tracker, out=out, console=console, clock=clock, ray=ray)
    if study.region_study:
        regions = RegionPlan(inputs, study.region_study, store)
        if run(regions).plan.outcome is None:
            raise clock.too_short() if study.time_limit else StudyFailedError(STOPPED_EARLY)
        inputs = regions.located()
    plan = EnsemblePlan(inputs, store, clock) if inputs.recipes else SearchPlan(inputs, store)
    schedule = run(plan)
    if not (study.learning_curve and plan.outcome):
        return schedule, None
    curve = CurvePlan(inputs, plan.outcome.winner, store)
    schedule.tracebacks += run(curve).tracebacks
    if curve.outcome is None:
        raise StudyFailedError(STOPPED_EARLY)
    return schedule, measure_curve(curve)


def _run_plan(plan: Plan, tracker: Tracker, out: str, console: Console, clock: Clock, ray: ExitStack) -> Schedule:
    """Ray, once it is needed, stays in `ray` for the next plan."""
    inputs, progress = plan.inputs, Progress(console, clock)
    claim = Claim(plan.store.root, inputs.study.title, inputs.key)

    def on_change(schedule: Schedule) -> None:
        progress.update(schedule)
        tracker.update(schedule)
        if claim.is_due:
            claim.write(plan.used_keys())
        if schedule.wanted:
            clock.check()

    schedule = Schedule(plan, on_change)
    failures = None
    try:
        try:
            if schedule.wanted:
                with progress, suppress(OutOfTimeError):
                    on_change(schedule)
                    _execute(schedule, console, ray)
                if isinstance(plan, EnsemblePlan) and plan.outcome is None and clock.seconds_to_train <= 0:
                    plan.close()
        finally:
            tracker.update(schedule)
            # A study that is ending badly must not wait for its storage again, nor hide its first error.
            with waiting(plan.outcome is not None), suppress(*(() if plan.outcome else (OSError, InputError))):
                claim.write(plan.used_keys())
                if schedule.tracebacks and not plan.outcome:
                    failures = write_failure(out, FAILURES, failures_text(schedule))
    except StudyFailedError as error:
        raise StudyFailedError(f"{error}\nThe tracebacks are in {failures}" if failures else str(error)) from None
    return schedule


def _execute(schedule: Schedule, console: Console, ray: ExitStack) -> None:
    # Imported here because a study whose stages are all stored needs no Ray.
    from gbray.runtime import cluster
    from gbray.runtime.dispatch import Dispatcher
    from gbray.runtime.executor import EXECUTORS, Executor

    plan, inputs = schedule.plan, schedule.plan.inputs
    study, initial = inputs.study, inputs.weights_by_key
    code, seconds = code_key(study.task), preflight.checkpoint_seconds()
    worker = StageWorker(study.task, TASKS[study.task], code, inputs.pool, inputs.classes, initial, plan.store, seconds)
    ray.enter_context(cluster.connected())
    share = fit_share(study.resources, cluster.possible_nodes(), plan.width(), study.trainer.runs_as == "trials")
    each = f"{share.workers} workers, each with " if share.workers > 1 else ""
    console.print(f"Up to {share.at_once} at once, each with {each}{share.cpus:g} CPUs and {share.gpus:g} GPUs.")
    plan.at_once = share.at_once
    with Dispatcher(schedule, share) as dispatcher:
        execute: Executor = resolve_name(EXECUTORS[study.trainer.runs_as])
        execute(dispatcher, worker)
    for key in plan.paused_keys():
        plan.store.drop_checkpoints(key)
