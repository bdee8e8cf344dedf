"""The names of layouts that gbray does not read, so that a refusal says what to export."""

from collections.abc import Sequence
from contextlib import suppress

from gbray.core.errors import InputError
from gbray.data import tables
from gbray.data.files import read_text
from gbray.data.pixels.other_formats import why_name_is_unread

_AS_COCO = "Export them as COCO JSON."
_ANNOTATIONS = (
    (("<annotations", "<version>"), "CVAT's own XML", "Export the task from CVAT as 'COCO 1.0'."),
    (('"shape_attributes"',), "VGG Image Annotator's JSON", _AS_COCO),
    (('"items"', '"categories"'), "Datumaro's JSON", "Export them as COCO JSON, from CVAT or with datum convert."),
    (('"objects"', '"size"', '"tags"'), "Supervisely's JSON", _AS_COCO),
    (('"FeatureCollection"',), "GeoJSON", "Export a PNG mask for each image."),
    (('"annotations"', '"coordinates"'), "CreateML's JSON", "Export them as COCO JSON or Pascal VOC."),
    (('"annotation_id"', '"annotator"'), "Label Studio's JSON-MIN", "Export the project from Label Studio as 'JSON'."),
    (("<case>", "<svg>"), "DDTI's XML", "Draw each outline as a PNG mask, and list them in a manifest."),
)
_OLD_TABLES = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".parquet")
_FILES_OPENED = 3


def name_annotations(uri: str) -> str | None:
    """A sentence on the file's format and the way out, if gbray knows the format and does not read it."""
    if uri.lower().endswith(_OLD_TABLES):
        return f"Tables in .{uri.rpartition('.')[2].lower()} files are not read. Save it as xlsx or as 'CSV UTF-8'."
    if uri.lower().endswith((".json", ".geojson", ".xml")):
        with suppress(InputError):
            text = read_text(uri)
            for signs, name, advice in _ANNOTATIONS:
                if all(sign in text for sign in signs):
                    return f"The annotations are {name}, which gbray does not read. {advice}"
    return None


def name_layout(names: Sequence[str], root: str, has_images: bool) -> str | None:
    """For a folder in which neither classes nor masks were found."""
    for suffixes in (".xml", (".json", ".geojson"), _OLD_TABLES):
        for name in [name for name in names if name.lower().endswith(suffixes)][:_FILES_OPENED]:
            if sentence := name_annotations(f"{root}/{name}"):
                return sentence
    if not has_images and (cause := next(filter(None, map(why_name_is_unread, names)), None)):
        return f"It holds no images that gbray reads. Of the first other one, {cause}."
    if any(name.lower().endswith(tables.SUFFIXES) for name in names):
        return (
            "Its tables lie in subfolders. Give the path of one manifest for all images, "
            "with a 'split' column if there are sides. From Roboflow, export COCO, YOLO or 'Folder Structure'."
        )
    if has_images and sum(name.lower().endswith(".txt") for name in names) > len(names) / 4:
        return "Its .txt files may be YOLO labels, but nothing names their classes. Add a classes.txt, with one a line."
    return None
