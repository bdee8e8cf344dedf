// What the reader has chosen.

export const state = {
  models: [],
  model: null,
  // The worklist, in the order that it is shown in, and the case that is open.
  cases: [],
  item: null,
  method: "hybrid",
  // The class that the map is for, if not the model's own answer.
  target: "",
  // Whether a clip's reading is of the "clip" or of one "frame".
  extent: "clip",
  // What is being drawn, if anything: see drawing.js.
  sketch: null,
  // Whether the image is shown with nothing on it.
  isPlain: false,
  // Why the reader's last action came to nothing.
  notice: "",
  // What is on screen: see view.js.
  view: {},
};

let redraw;
let isScheduled = false;

export function onChange(listener) {
  redraw = listener;
}

export function update(changes = {}) {
  Object.assign(state, changes);
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    redraw();
  });
}

export const takesRegion = (model) => Boolean(model?.needs_mask || model?.finds_region);
export const marksLesions = (model) => model?.task === "detect" || model?.task === "segment";
