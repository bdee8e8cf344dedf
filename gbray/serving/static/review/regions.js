// The region of interest that a model grades. A case keeps its earlier regions too, to go back to.
import { savedReading } from "./readings.js";
import { asMask } from "./shapes.js";
import { takesRegion, update } from "./state.js";
import { sentence } from "./words.js";

let lastId = 0;

export const maskRegion = (file) => ({ id: ++lastId, file, name: file.name });
export const drawnRegion = (shape, picture) => ({ id: ++lastId, file: asMask(shape, picture), shape });

export const regionOf = (model, item) => (takesRegion(model) ? item.regions.at(-1) : undefined);

export function setRegion(item, region) {
  item.regions.push(region);
  update({ notice: "" });
}

export function undoRegion(item) {
  item.regions.pop();
  update({ notice: "" });
}

// A new region that the service refuses is taken back, so that the one before counts again.
export function settleRegion(item, region, { value, error }) {
  if (value) region.isAccepted = true;
  if (region.isAccepted || !error?.isBadInput) return;
  item.regions.pop();
  update({ notice: `${region.name ?? "That region"} is not used. ${sentence(error.message)}` });
}

// A reading from an earlier visit comes with the region that it was made on.
export function restoreRegion(model, item, picture) {
  const [mark] = savedReading({ model: model.name, hash: item.hash, frame: null })?.marks ?? [];
  if (!mark || item.isRestored) return;
  item.isRestored = true;
  if (item.regions.some(({ shape }) => shape)) return;
  item.regions.push(drawnRegion(mark.box ? { box: mark.box } : { outline: mark.outline }, picture));
  update();
}
