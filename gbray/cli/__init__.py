"""The `gbray` command: it parses, calls and prints."""

import atexit
import gc
import io
import shlex
import signal
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import gbray
from gbray.cli import check, export, feedback, models, predict, store
from gbray.cli.common import Out, print_subgroups, print_table
from gbray.core import environment, signals
from gbray.core.errors import ExportFailedError, InputError, StudyFailedError

if TYPE_CHECKING:
    from gbray.report.summary.study import Summary

app = typer.Typer(help=gbray.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(check.commands)
app.add_typer(predict.commands)
app.add_typer(models.commands)
app.add_typer(export.commands)
app.add_typer(feedback.commands)
app.add_typer(store.commands)


@app.command()
def demo(
    task: Annotated[Literal["detect", "segment", "classify", "mil", "all"], typer.Argument()] = "detect",
    out: Out = None,
) -> None:
    """Run a whole study on generated phantoms: of the detector, of another task, or of all four."""
    from gbray.cli.demo import demo_study, draw_answers, phantom_folder
    from gbray.models.tasks import TASKS

    for name in TASKS if task == "all" else [task]:
        summary = gbray.run(out=f"{out}/{name}" if out and task == "all" else out, **demo_study(name))
        files = (shlex.quote(f"{phantom_folder(name)}/phantom-000{ending}.png") for ending in ("", "_mask"))
        _show(summary, *files)
        print(f"Its answers and explanations on new phantoms: {draw_answers(summary.out)}")


@app.command()
def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[STUDY.yaml] [key=value]...")] = None,
    out: Out = None,
) -> None:
    """Run a study, or resume it, and register its winner. For example: gbray run task=detect data=PATH"""
    _show(gbray.run(*arguments or (), out=out), "IMAGE", "FILE")


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Open MLflow's UI on the store in use."""
    from gbray.tracking.store import server_address
    from gbray.tracking.ui import check_port, latest_studies, local_address, run_ui

    if address := server_address():
        print(f"MLflow's UI is served by your tracking server: {address}")
        return
    check_port(port)
    address = local_address(port)
    print(f"Starting MLflow's UI at {address}/#/experiments?workflowType=machine_learning (Ctrl-C ends it)", flush=True)
    for title, link in latest_studies(address):
        print(f"Trials of {title}: {link}", flush=True)
    run_ui(port)


def _show(summary: "Summary", image: str, mask: str) -> None:
    image += f" --mask {mask}" if summary.winner.needs_region else ""
    if summary.ensemble:
        print("\nWhat was tried:")
        print_table(summary.ensemble.table(summary.metric))
    print("\nTest figures:" if summary.ensemble else "\nEach arm's test figures, as means over its seeds:")
    print_table(summary.table())
    print_subgroups(summary)
    name, version = shlex.quote(summary.name), summary.model_uri.rpartition("/")[2]
    stages = ", ".join(f"{count} {what}" for what, count in summary.stages.items())
    print("", *summary.key_counts, *summary.about_figures, *summary.sentences, *summary.notes, sep="\n")
    print(f"{summary.verdict}\nStages: {stages}. Report: {summary.out}/report.html\n\nNext:")
    print(f"  gbray predict {name}/{version} {image}")
    if not summary.flaws:
        print(f"  gbray promote {name} {version}\n  gbray serve")
    print("  gbray ui")


def main() -> None:
    # Importing torch and MLflow makes a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    environment.limit_spinning()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Python's own handler would print a traceback while the interpreter exits.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        with signals.stoppable():
            app()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (InputError, StudyFailedError, ExportFailedError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
