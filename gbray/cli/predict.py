"""`gbray predict`."""

import json
import sys
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gbray
from gbray.cli.common import ModelName, Out, print_table
from gbray.core import storage
from gbray.core.errors import InputError

if TYPE_CHECKING:
    from gbray.inference.summary import FolderPredictions
    from gbray.models.model import Model

commands = typer.Typer()

_MOST_ERRORS_SHOWN = 10
_FOR_A_FOLDER = {
    "--mask": "In a folder, put NAME_mask.png beside each image, or give a manifest with a mask column.",
    "--save-masks": "For a folder, use --masks.",
    "--explain": "For a folder, --pictures draws the answers.",
}


@commands.command()
def predict(
    model: ModelName,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE... | FOLDER_OR_MANIFEST [key=value]...")],
    out: Out = None,
    pictures: Annotated[bool, typer.Option("--pictures", help="Of a folder: draw each answer in --out.")] = False,
    masks: Annotated[bool, typer.Option("--masks", help="Of a folder: write the outlines as masks in --out.")] = False,
    mask: Annotated[str | None, typer.Option(metavar="FILE", help="The region of interest of the images.")] = None,
    spacing: Annotated[float | None, typer.Option(metavar="MM", help="A pixel's width, if the file lacks it.")] = None,
    save_masks: Annotated[str | None, typer.Option(metavar="DIR", help="Write the outlines here as masks.")] = None,
    explain: Annotated[str | None, typer.Option(metavar="DIR", help="Explain, and write the overlays here.")] = None,
    method: Annotated[str | None, typer.Option(help="hybrid (the default), gradcam or lime.")] = None,
    label: Annotated[str | None, typer.Option(help="The class to explain, if not the predicted one.")] = None,
    regions: Annotated[int | None, typer.Option(help="How many regions to name: 5 by default.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The map's share of the overlay: 0.5 by default.")] = None,
    frame: Annotated[int | None, typer.Option(help="The frame of a clip to explain, from 0.")] = None,
) -> None:
    """Print one line of JSON for each image, or write predictions.csv for a whole folder or manifest."""
    given = {"method": method, "label": label, "regions": regions, "alpha": alpha, "frame": frame}
    options = {name: value for name, value in given.items() if value is not None}
    if options and not explain:
        raise InputError(f"--{next(iter(options))} is an option of --explain DIR.")
    loaded = gbray.load(model)
    if not (out or pictures or masks or _names_a_folder(loaded, images)):
        _predict_images(loaded, images, mask, spacing, save_masks, explain, options)
        return
    for name, value in {"--mask": mask, "--save-masks": save_masks, "--explain": explain}.items():
        if value:
            raise InputError(f"{name} is for single images. {_FOR_A_FOLDER[name]}")
    if not all("=" in word for word in images[1:]):
        raise InputError("--out, --pictures and --masks take one folder or manifest, not a list of images.")
    _show_predictions(gbray.predict(loaded, *images, out=out, pictures=pictures, masks=masks, spacing=spacing))


def _names_a_folder(model: "Model", words: list[str]) -> bool:
    """For a model of feature vectors, a table is one bag."""
    from gbray.data.formats.unlabelled import is_collection

    return model.predictor.takes_images and all("=" in word for word in words[1:]) and is_collection(words[0])


def _show_predictions(summary: "FolderPredictions") -> None:
    for problem in summary.failed[:_MOST_ERRORS_SHOWN]:
        row = f" (row {problem.row})" if problem.row else ""
        print(f"Error: {problem.name}{row}: {problem.cause}", file=sys.stderr)
    print_table(summary.table())
    print("", *summary.notes, summary.verdict, f"Predictions: {summary.out}/predictions.csv", sep="\n")
    if summary.failed:
        print(f"Every file that failed, with the cause: {summary.out}/skipped.csv")
        raise typer.Exit(2)


def _predict_images(
    model: "Model",
    images: list[str],
    mask: str | None,
    spacing: float | None,
    save_masks: str | None,
    explain: str | None,
    options: dict[str, Any],
) -> None:
    from gbray.core.cores import ThreadGovernor

    taken = {storage.resolve(path) for path in (*images, mask) if path}
    governor, refused = ThreadGovernor(), False
    for image in images:
        governor.adjust()
        try:
            if explain:
                explained = model.explain(image, mask, spacing, **options)
                path = _write_picture(storage.resolve(explain), image, "explained", explained.png(), taken)
                prediction, said = explained.prediction, explained.to_dict()
                answer = said.pop("prediction") | said | {"overlay": path}
            else:
                prediction = model.predict(image, mask, spacing)
                answer = prediction.to_dict()
            if save_masks:
                answer["mask"] = _write_picture(
                    storage.resolve(save_masks), image, "mask", prediction.mask_png(), taken
                )
            print(json.dumps({"image": image} | answer), flush=True)
        except InputError as error:
            print(f"Error: {image}: {error}", file=sys.stderr)
            refused = True
    raise typer.Exit(2 if refused else 0)


def _write_picture(folder: str, image: str, kind: str, png: bytes, taken: set[str]) -> str:
    """Never over an input, nor over the picture of another image of the same name."""
    stem = f"{folder}/{PurePosixPath(image).name}.{kind}"
    paths = (f"{stem}-{number}.png" if number > 1 else f"{stem}.png" for number in range(1, len(taken) + 2))
    taken.add(path := next(path for path in paths if path not in taken))
    try:
        storage.write(path, png)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from None
    return path
