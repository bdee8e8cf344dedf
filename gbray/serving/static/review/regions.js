// The region of interest that a model grades. A case keeps its earlier regions too, to go back to.
import { savedReading } from "./readings.js";
import { asMask } from "./shapes.js";
import { state, takesRegion, update } from "./state.js";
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

// The service has refused the newest region, so the one before counts again.
export function withdrawRegion(item, refusal) {
  const { name } = item.regions.pop();
  update({ notice: `${name ?? "That region"} is not used. ${sentence(refusal.message)}` });
}

// A reading from an earlier visit comes with the region that it was made on.
export function restoreRegion(model, item) {
  const { picture } = state.view.item === item ? state.view : {};
  if (!takesRegion(model) || !picture || item.hasOwnRegion) return;
  const [mark] = savedReading({ model: model.name, hash: item.hash, frame: null })?.marks ?? [];
  if (!mark) return;
  item.hasOwnRegion = true;
  if (!item.regions.some(({ shape }) => shape)) item.regions.push(drawnRegion(mark.box ? { box: mark.box } : { outline: mark.outline }, picture));
}
