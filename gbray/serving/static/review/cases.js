// The open files. A case is one of them, with what the reader has chosen for it.
import { forgetFailures } from "./cache.js";
import { imagesAmong } from "./files.js";
import { maskRegion } from "./regions.js";
import { sha256 } from "./sha256.js";
import { state, update } from "./state.js";

const HASHES_A_REDRAW = 50;

let lastId = 0;

function newCase({ file, path, masks }) {
  // Of several masks, none is surely the region that is meant.
  const regions = masks.length === 1 ? [maskRegion(masks[0])] : [];
  return { id: ++lastId, file, name: path, regions, spacing: "", uncertainties: new Map() };
}

const identity = (path, file) => `${file.size} ${file.lastModified} ${path}`;

// The cases of the images among `opened`. Those that are not in the worklist yet are added to it.
export function addCases(opened) {
  const known = new Map(state.cases.map((item) => [identity(item.name, item.file), item]));
  const cases = imagesAmong(opened).map((image) => known.get(identity(image.path, image.file)) ?? newCase(image));
  update({ cases: [...new Set([...state.cases, ...cases])] });
  hashAll();
  return cases;
}

export function openCase(item) {
  forgetFailures();
  update({ item, target: "", extent: "clip", notice: "" });
}

export function stepCase(step) {
  const item = state.cases[state.cases.indexOf(state.item) + step];
  if (item) openCase(item);
}

function hashOf(item) {
  item.hashing ??= sha256(item.file).then(
    (hash) => (item.hash = hash),
    () => (item.isLost = true),
  );
  return item.hashing;
}

export function hashSoon(item) {
  if (!item.hashing) hashOf(item).then(() => update());
}

export async function hashAll() {
  for (const [index, item] of [...state.cases].entries()) {
    await hashOf(item);
    if (item === state.item || index % HASHES_A_REDRAW === 0) update();
  }
  update();
}
