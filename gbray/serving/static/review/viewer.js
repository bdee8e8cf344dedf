// The canvas: the image, the map, the model's findings in blue, and the reader's in green. It draws in the image's pixels.
import { $ } from "../dom.js";
import { correctedMarks } from "./marks.js";
import { boxAround, centreOf, cornersOf, cornersOfBox, pathOf } from "./shapes.js";
import { marksLesions, state, update } from "./state.js";
import { findingsOf } from "./view.js";
import { percent } from "./words.js";

const [MODEL, READER, CANDIDATE, SKETCH] = ["#5cc8ff", "#7fe3a1", "#c3ccd8", "#ffffff"];
const canvas = $("canvas");
const pen = canvas.getContext("2d");
const tints = new WeakMap();
let zoom = 1;

export function showImage(view) {
  const { picture, explanation, mask } = view;
  $("drop").hidden = Boolean(view.item);
  canvas.hidden = !picture;
  if (!picture) return;
  zoom = Math.min($("stage").clientWidth / picture.width, $("stage").clientHeight / picture.height);
  [canvas.width, canvas.height] = [picture.width, picture.height].map((side) => side * zoom * devicePixelRatio);
  canvas.style.width = `${picture.width * zoom}px`;
  pen.scale(zoom * devicePixelRatio, zoom * devicePixelRatio);
  pen.imageSmoothingQuality = "high";
  pen.filter = `brightness(${$("brightness").value})`;
  pen.drawImage(picture, 0, 0);
  pen.filter = "none";
  if (state.isPlain) return;
  if (explanation?.value) drawLayer(explanation.value.heat, Number($("opacity").value));
  if ($("outlines").checked) {
    if (mask) drawLayer(tintOf(mask), 0.15);
    drawFindings(view);
  }
  if (state.sketch) drawSketch(state.sketch);
}

// A layer is black where it is empty, which "screen" leaves as the image was.
function drawLayer(layer, alpha) {
  pen.save();
  Object.assign(pen, { globalCompositeOperation: "screen", globalAlpha: alpha });
  pen.drawImage(layer, 0, 0);
  pen.restore();
}

// A mask of zeros and ones would not show as it is.
function tintOf(mask) {
  if (tints.has(mask)) return tints.get(mask);
  const own = new OffscreenCanvas(mask.width, mask.height).getContext("2d");
  own.drawImage(mask, 0, 0);
  const image = own.getImageData(0, 0, mask.width, mask.height);
  const brightness = (at) => Math.max(image.data[at], image.data[at + 1], image.data[at + 2]);
  let brightest = 0;
  for (let at = 0; at < image.data.length; at += 4) brightest = Math.max(brightest, brightness(at));
  for (let at = 0; at < image.data.length; at += 4) image.data.set([0, brightness(at) > brightest / 2 ? 255 : 0, 0, 255], at);
  own.putImageData(image, 0, 0);
  tints.set(mask, own.canvas);
  return own.canvas;
}

function drawFindings(view) {
  const { model, call, region, explanation } = view;
  const corrected = marksLesions(model) && correctedMarks(view);
  if (region?.shape) drawShape(region.shape, READER);
  findingsOf(call).forEach((found, index) => {
    drawShape(found, MODEL, Boolean(corrected));
    if (!corrected) drawCaption(found, found.box ? `${index + 1}  ${found.label} ${percent(found.score)}` : `${index + 1}`, MODEL);
  });
  for (const [index, mark] of (corrected || []).entries()) {
    drawShape(mark, READER);
    drawCaption(mark, `${index + 1}  ${mark.label} (yours)`, READER);
  }
  // Where there is no detection, a map is of a box that the model did not draw.
  for (const part of call?.detections?.length === 0 ? (explanation?.value?.parts ?? []) : []) {
    drawShape(part, CANDIDATE, true);
    drawCaption(part, "closest, but no finding", CANDIDATE);
  }
}

function stroke(path, colour, isDashed) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: (isDashed ? 1.2 : 2) / zoom });
  pen.setLineDash(isDashed ? [5 / zoom, 5 / zoom] : []);
  pen.stroke(path);
}

// A detection has a box and may have an outline too.
function drawShape({ box, outline }, colour, isDashed) {
  if (box) stroke(pathOf(cornersOfBox(box)), colour, isDashed);
  if (outline) stroke(pathOf(outline), colour, isDashed);
}

function drawCaption(shape, text, colour) {
  const [x0, y0, , y1] = shape.box ?? boxAround(cornersOf(shape));
  Object.assign(pen, { font: `600 ${13 / zoom}px system-ui, sans-serif`, fillStyle: colour });
  const [width, height] = [pen.measureText(` ${text} `).width, 20 / zoom];
  const { picture } = state.view;
  const left = Math.max(0, Math.min(x0 - 1 / zoom, picture.width - width));
  const top = y0 < height ? Math.min(y1, picture.height - height) : y0 - height;
  pen.fillRect(left, top, width, height);
  pen.fillStyle = "#06121b";
  pen.fillText(` ${text} `, left, top + 0.73 * height);
}

function drawSketch({ stroke: traced, box, corners }) {
  if (traced) {
    stroke(pathOf(traced, false), SKETCH);
    return;
  }
  if (!box) return;
  const [x, y] = centreOf(box);
  const arm = 7 / zoom;
  drawShape({ box }, SKETCH, true);
  for (const line of [[[x - arm, y], [x + arm, y]], [[x, y - arm], [x, y + arm]], [...corners, [x, y]]]) stroke(pathOf(line, false), SKETCH);
}

new ResizeObserver(() => update()).observe($("stage"));
