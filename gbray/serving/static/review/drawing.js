// Drawing a region or a mark with a mouse, a finger or the keyboard.
// `state.sketch` is the drawing under way: a pointer's `stroke`, or the keyboard's `box` and `corners`.
import { $ } from "../dom.js";
import { marksOf, putMark } from "./marks.js";
import { drawnRegion, setRegion } from "./regions.js";
import { areaOf, boxAround, centreOf, cornersOf, shapeOfStroke } from "./shapes.js";
import { marksLesions, state, takesRegion, update } from "./state.js";
import { showImage } from "./viewer.js";

// In pixels of the screen. Without the Draw button, a short drag is more likely a click that slipped.
const [SMALLEST_UNASKED, SMALLEST_ASKED] = [20, 8];
const KEY_STEP = 0.01;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const canvas = $("canvas");

export const canDraw = ({ model, item, picture, call }) =>
  Boolean(picture && (takesRegion(model) || (marksLesions(model) && call && item.hash)));

const sheetOf = ({ model, item, frame }) => `${item?.id} ${frame} ${model?.name}`;
const clamped = (value, least, most) => Math.max(least, Math.min(value, most));
const rounded = (value) => Math.round(10 * value) / 10;

// `replaced` is the index of the mark to draw anew.
export function startDrawing(event, replaced = null) {
  const { view } = state;
  if (!canDraw(view)) return;
  const sketch = { sheet: sheetOf(view), isAsked: true, replaced, corners: [] };
  // A click that a key made has no count of presses.
  if (!event.detail) sketch.box = firstBox(view, replaced);
  update({ sketch, notice: "" });
  canvas.focus();
}

export const stopDrawing = () => update({ sketch: null });

function firstBox(view, replaced) {
  const shape = replaced == null ? view.region?.shape : marksOf(view)[replaced];
  const { width, height } = view.picture;
  return shape ? boxAround(cornersOf(shape)) : [0.35 * width, 0.35 * height, 0.65 * width, 0.65 * height];
}

function finish(shape) {
  const { view, sketch } = state;
  if (view.model.task === "segment" && shape.box) {
    return update({ notice: "This model learns from outlines, so go around the region's edge." });
  }
  const tidy = shape.box
    ? { box: shape.box.map(rounded) }
    : { outline: shape.outline.map((point) => point.map(rounded)) };
  if (takesRegion(view.model)) setRegion(view.item, drawnRegion(tidy, view.picture));
  else putMark(view, tidy, sketch.replaced);
  stopDrawing();
}

function pointOf({ clientX, clientY }) {
  const { left, top, width } = canvas.getBoundingClientRect();
  const { picture } = state.view;
  const scale = picture.width / width;
  return [clamped((clientX - left) * scale, 0, picture.width), clamped((clientY - top) * scale, 0, picture.height)];
}

function endStroke() {
  const { sketch } = state;
  update({ sketch: sketch.isAsked ? { ...sketch, stroke: null, pointer: null } : null });
}

canvas.onpointerdown = (event) => {
  // A finger or a pen also scrolls, so it draws only after the Draw button.
  const mayDraw = state.sketch?.isAsked || event.pointerType === "mouse";
  if (!mayDraw || !canDraw(state.view) || event.button || !event.isPrimary) return;
  canvas.setPointerCapture(event.pointerId);
  const stroke = { stroke: [pointOf(event)], pointer: event.pointerId, box: null, corners: [] };
  update({ sketch: { sheet: sheetOf(state.view), ...state.sketch, ...stroke } });
};

const isStroking = ({ pointerId }) => state.sketch?.pointer === pointerId;

canvas.onpointermove = (event) => {
  if (!isStroking(event)) return;
  state.sketch.stroke.push(pointOf(event));
  showImage(state.view);
};

canvas.onpointerup = (event) => {
  if (!isStroking(event)) return;
  const { stroke, isAsked } = state.sketch;
  const scale = state.view.picture.width / canvas.clientWidth;
  const shape = shapeOfStroke(stroke, Math.max(2, scale * (isAsked ? SMALLEST_ASKED : SMALLEST_UNASKED)));
  if (shape) finish(shape);
  if (state.sketch) endStroke();
};

canvas.onpointercancel = (event) => {
  if (isStroking(event)) endStroke();
};

function moved([x0, y0, x1, y1], [across, down], resizes, { width, height }) {
  const step = KEY_STEP * Math.max(width, height);
  if (resizes) return [x0, y0, clamped(x1 + across * step, x0 + 2, width), clamped(y1 + down * step, y0 + 2, height)];
  const [right, lower] = [clamped(across * step, -x0, width - x1), clamped(down * step, -y0, height - y1)];
  return [x0 + right, y0 + lower, x1 + right, y1 + lower];
}

// Whether the key was one for drawing.
export function drawWithKey({ key, shiftKey }) {
  const { sketch, view } = state;
  if (!sketch?.isAsked || !(key in ARROWS || [" ", "Enter"].includes(key))) return false;
  if (!sketch.box) sketch.box = firstBox(view, sketch.replaced);
  else if (key in ARROWS) sketch.box = moved(sketch.box, ARROWS[key], shiftKey && !sketch.corners.length, view.picture);
  else if (key === " ") addCorner(sketch);
  else if (!sketch.corners.length) finish({ box: sketch.box });
  else if (areaOf(sketch.corners) >= 1) finish({ outline: sketch.corners });
  update();
  return true;
}

function addCorner(sketch) {
  const centre = centreOf(sketch.box);
  sketch.corners.push(centre);
  // From here on only its centre counts, which must reach the image's edges.
  sketch.box = [...centre, ...centre];
}

export function showDrawing(view) {
  if (state.sketch && (state.sketch.sheet !== sheetOf(view) || !canDraw(view))) state.sketch = null;
  canvas.classList.toggle("drawable", canDraw(view));
  canvas.classList.toggle("drawing", Boolean(state.sketch?.isAsked));
}
