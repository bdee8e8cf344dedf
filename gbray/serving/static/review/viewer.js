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
const edges = new WeakMap();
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
  if (explanation?.value) drawMap(explanation.value.heat);
  if ($("outlines").checked) {
    if (mask) pen.drawImage(edgeOf(mask), 0, 0);
    drawFindings(view);
  }
  if (state.sketch) drawSketch(state.sketch);
}

// The map is black where it is empty, which "screen" leaves as the image was.
function drawMap(heat) {
  pen.save();
  Object.assign(pen, { globalCompositeOperation: "screen", globalAlpha: Number($("opacity").value) });
  pen.drawImage(heat, 0, 0);
  pen.restore();
}

// Its edge alone, as a tint would falsify the tissue's colour.
function edgeOf(mask) {
  if (edges.has(mask)) return edges.get(mask);
  const { width, height } = mask;
  const own = new OffscreenCanvas(width, height).getContext("2d");
  own.drawImage(mask, 0, 0);
  const { data } = own.getImageData(0, 0, width, height);
  const values = new Uint8Array(width * height).map((_, at) =>
    Math.max(data[4 * at], data[4 * at + 1], data[4 * at + 2]),
  );
  const half = values.reduce((one, other) => Math.max(one, other)) / 2;
  const isInside = (x, y) => x >= 0 && x < width && values[y * width + x] > half;
  const side = Math.max(1, Math.round(width / 300));
  own.reset();
  own.fillStyle = READER;
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const isEdge =
        isInside(x, y) && !(isInside(x - 1, y) && isInside(x + 1, y) && isInside(x, y - 1) && isInside(x, y + 1));
      if (isEdge) own.fillRect(x - (side >> 1), y - (side >> 1), side, side);
    }
  }
  edges.set(mask, own.canvas);
  return own.canvas;
}

function drawFindings(view) {
  const { model, call, region, explanation } = view;
  const corrected = marksLesions(model) && correctedMarks(view);
  if (region?.shape) drawShape(region.shape, READER);
  findingsOf(call).forEach((found, index) => {
    drawShape(found, MODEL, Boolean(corrected));
    if (!corrected)
      drawCaption(found, found.box ? `${index + 1}  ${found.label} ${percent(found.score)}` : `${index + 1}`, MODEL);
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
  for (const line of [
    [
      [x - arm, y],
      [x + arm, y],
    ],
    [
      [x, y - arm],
      [x, y + arm],
    ],
    [...corners, [x, y]],
  ])
    stroke(pathOf(line, false), SKETCH);
}

new ResizeObserver(() => update()).observe($("stage"));
