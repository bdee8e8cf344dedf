// A clip's slider, and the strip of its frames' scores.
import { $, element, refill, setText } from "../dom.js";
import { state, update } from "./state.js";
import { count } from "./words.js";

const COLOURS = ["#5cc8ff", "#c9a2ff", "#ffe37a", "#ff8fb8", "#63e0d0"];
const [POSITIVE, NOTHING] = ["#ffa24d", "#66758a"];

export function goToFrame(frame) {
  const { item } = state;
  item.frame = Math.max(0, Math.min(frame, item.frames - 1));
  update({ notice: "" });
}

function colourOf(model, label) {
  if (label === model.positive) return POSITIVE;
  const place = model.classes.indexOf(label);
  return place < 0 ? NOTHING : COLOURS[place % COLOURS.length];
}

// What the bars show, and their `heights` from 0 to 1.
function measure(model, frames) {
  if (model.task === "segment") {
    const areas = frames.map(({ regions }) => regions.reduce((sum, { area }) => sum + area, 0));
    const largest = areas.reduce((one, other) => Math.max(one, other)) || 1;
    return { meaning: "the outlined area", heights: areas.map((area) => area / largest) };
  }
  if (model.task === "detect") {
    return { meaning: "the score of the best box", heights: frames.map(({ detections }) => detections[0]?.score ?? 0) };
  }
  const heights = frames.map(({ probabilities }) => probabilities[model.positive] ?? 0);
  return { meaning: `the score for '${model.positive}'`, heights };
}

function drawStrip(heights, colours, current) {
  const strip = $("strip");
  strip.width = strip.clientWidth * devicePixelRatio;
  const pen = strip.getContext("2d");
  const step = strip.width / heights.length;
  const width = Math.max(1, step - 1);
  heights.forEach((share, index) => {
    const height = Math.max(2, share * strip.height);
    pen.fillStyle = colours[index];
    pen.fillRect(index * step, strip.height - height, width, height);
  });
  Object.assign(pen, { strokeStyle: "white", lineWidth: 2 });
  pen.strokeRect(current * step, 1, width, strip.height - 2);
}

function legend(model, meaning, tally) {
  const keys = tally.map(([label, frames]) => {
    const swatch = element("i");
    swatch.style.background = colourOf(model, label);
    return element("span", {}, swatch, `${label} on ${count(frames, "frame")}`);
  });
  return [`Each bar is ${meaning}.`, ...keys];
}

export function showClip({ model, item, prediction, frame, wantedFrame }) {
  $("clip").hidden = !(item?.frames > 1);
  if ($("clip").hidden) return;
  $("frame").max = item.frames - 1;
  $("frame").value = wantedFrame;
  $("frame").ariaValueText = `${wantedFrame + 1} of ${item.frames}`;
  setText($("frame-number"), `Frame ${frame + 1} of ${item.frames}.`);
  $("strip").hidden = $("strip-legend").hidden = !prediction;
  if (!prediction) return;

  const labels = prediction.frames.map(({ label }) => label);
  const { meaning, heights } = measure(model, prediction.frames);
  drawStrip(
    heights,
    labels.map((label) => colourOf(model, label)),
    frame,
  );
  const tally = [...new Set(labels)].map((label) => [label, labels.filter((one) => one === label).length]);
  refill($("strip-legend"), [model.name, meaning, tally], () => legend(model, meaning, tally));
}

$("frame").oninput = () => goToFrame(Number($("frame").value));
$("strip").onclick = ({ offsetX }) => goToFrame(Math.floor((offsetX / $("strip").clientWidth) * state.item.frames));
