// Which of the opened files are images, and which masks are whose.

const PICTURE = /\.(png|jpe?g|bmp|tiff?|dcm|dicom|ima|mp4|m4v|avi|mov)$/i;
// DICOM files often have no extension, or a name of numbers and dots.
const BARE = /^[^.]+(\.\d+)*$/;
const NO_IMAGE = /^(\.|(dicomdir|license|readme)$)/i;
const MASK_ENDING = /[_-](masks?|seg|segmentation|label|gt|annotation|roi|tumou?r|lesion|other)([_-]?\d+)?$/i;
const MASK_FOLDER = /(^|\/)(masks?|labels|annotations|segmentations)\//i;

const stem = (path) => path.replace(PICTURE, "");
const withoutFolders = (path) => path.split("/").at(-1);
const withoutRoles = (path) =>
  stem(path)
    .replace(MASK_FOLDER, "$1")
    .replace(/(^|\/)(images?|imgs)\//i, "$1");

export const byName = new Intl.Collator("en", { numeric: true }).compare;

// Files come as objects with the `file` and its `path`.
export const chosenFiles = (input) =>
  [...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

export async function droppedFiles({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(filesBelow))).flat() : chosenFiles({ files });
}

async function filesBelow(entry) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const some = await new Promise(reader.readEntries.bind(reader));
    if (!some.length) return found;
    found.push(...(await Promise.all(some.map(filesBelow))).flat());
  }
}

// The images, each with its `masks`.
export function imagesAmong(opened) {
  const isPicture = ({ file }) => !NO_IMAGE.test(file.name) && (PICTURE.test(file.name) || BARE.test(file.name));
  const pictures = opened.filter(isPicture).map((one) => ({ ...one, masks: [] }));
  pictures.sort((one, other) => byName(one.path, other.path));
  const owners = new Map(
    pictures.filter(({ path }) => !MASK_FOLDER.test(path)).map((one) => [withoutRoles(one.path), one]),
  );
  const images = [];
  for (const picture of pictures) {
    const name = withoutRoles(picture.path);
    const owner = [name.replace(MASK_ENDING, ""), name]
      .map((key) => owners.get(key))
      .find((one) => one && isMaskOf(picture, one));
    if (owner) owner.masks.push(picture.file);
    else images.push(picture);
  }
  return images;
}

function isMaskOf(picture, image) {
  return MASK_FOLDER.test(picture.path) || stem(withoutFolders(picture.path)) !== stem(withoutFolders(image.path));
}
