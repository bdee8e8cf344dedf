// The review page: from the reader's choices to calls, and from the answers to the panel.
import { call, element } from "./service.js";
import { Viewer } from "./viewer.js";

const $ = (id) => document.getElementById(id);
const percent = (share) => (share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const state = { models: [], image: null, mask: null, frames: 1, prediction: null, work: new AbortController() };
const model = () => state.models.find(({ name }) => name === $("model").value);
const route = (action) => `v1/models/${encodeURIComponent(model().name)}/${action}`;
const takesMask = () => Boolean(model()?.needs_mask || model()?.finds_region);
const files = () => ({ image: state.image, mask: takesMask() ? state.mask : null, spacing: $("spacing").value || null });
const size = (value) => Number(value.toPrecision(3)).toLocaleString("en");
const viewer = new Viewer($("canvas"), (mask) => {
  state.mask = mask;
  start(predict);
});

function say(text, isError = false) {
  Object.assign($("status"), { textContent: text, className: isError ? "warning" : "hint" });
}

// Each action ends the one before, so that a late answer is never drawn on another image.
async function start(action) {
  state.work.abort();
  const { signal } = (state.work = new AbortController());
  const ask = async (path, fields, read = (response) => response.json()) => {
    const answer = await read(await call(path, fields, signal));
    signal.throwIfAborted();
    return answer;
  };
  try {
    await action(ask);
  } catch (error) {
    if (signal.aborted) return;
    $("faithfulness").replaceChildren();
    say(error.message.replace(/^./, (first) => first.toUpperCase()), true);
  }
}

function forgetResult() {
  state.prediction = null;
  $("result").hidden = true;
  $("feedback").reset();
  $("recorded").textContent = "";
  viewer.set({ heat: null, findings: [] });
}

function openImage(file) {
  if (!file) return;
  Object.assign(state, { image: file, mask: null });
  forgetResult();
  viewer.set({ image: null, outline: [], mask: null });
  $("drop").hidden = false;
  $("frame").value = 0;
  // The last image's spacing would give this one wrong sizes.
  $("spacing").value = "";
  start(async (ask) => {
    say("Reading the image…");
    await showFrame(ask);
    await predict(ask);
  });
}

async function showFrame(ask) {
  const frame = Number($("frame").value);
  const read = async (response) => [await createImageBitmap(await response.blob()), response.headers.get("X-Frames")];
  const [image, frames] = await ask("v1/preview", { image: state.image, frame }, read);
  state.frames = Number(frames);
  $("drop").hidden = true;
  $("frames").hidden = state.frames === 1;
  $("frame").max = state.frames - 1;
  $("frame-number").value = `${frame + 1} of ${state.frames}`;
  viewer.set({ image, heat: null, findings: [] });
}

async function predict(ask) {
  forgetResult();
  if (!model()) return say("No model has a champion yet. Run a study, then reload this page.", true);
  if (!state.image) return say("");
  if (!viewer.image) await showFrame(ask);
  if (model().needs_mask && !state.mask)
    return say("This model needs the region of interest. Trace around it, drag a rectangle over it, or open a mask.");
  say("Predicting…");
  const prediction = await ask(route("predict"), files());
  if (prediction.frames) {
    $("frame").value = prediction.frame;
    await showFrame(ask);
  }
  showPrediction(prediction);
  await explain(ask);
}

async function explain(ask) {
  say("");
  viewer.set({ heat: null });
  $("faithfulness").replaceChildren(element("p", { className: "hint" }, "Explaining…"));
  const frame = Number($("frame").value);
  const options = { method: $("method").value, label: $("target").value || null, alpha: 1, frame };
  const read = async (response) => {
    const answer = await response.json();
    const png = Uint8Array.from(atob(answer.overlay), (letter) => letter.charCodeAt(0));
    return [answer, await createImageBitmap(new Blob([png]))];
  };
  const [answer, heat] = await ask(route("explain"), { ...files(), ...options }, read);
  // The champion may have changed between the two calls, and the map must match the prediction beside it.
  showPrediction(answer.prediction);
  viewer.set({ heat });
  const nothing = element("p", { className: "hint" }, "The model found nothing here to explain.");
  const isNumbered = answer.explanations.length > 1;
  const parts = answer.explanations.map((one, index) => faithfulness(one, isNumbered ? `${index + 1}. ` : ""));
  $("faithfulness").replaceChildren(...(parts.length ? parts : [nothing]));
}

function showPrediction(prediction) {
  state.prediction = prediction;
  const { label, probabilities, unfamiliar, version, frames } = prediction;
  const { detections, regions, regions_of_interest: graded } = frames?.[$("frame").value] ?? prediction;
  const findings = detections ?? regions ?? graded ?? [];
  $("result").hidden = false;
  $("label").textContent = regions?.length ? `${regions.length} region${regions.length > 1 ? "s" : ""}` : label;
  $("probabilities").hidden = Boolean(regions);
  $("found").hidden = !graded;
  $("found").textContent = graded?.length
    ? "The model found the outlined region by itself. If that is wrong, trace the right one."
    : "The model found no region of interest, so it gives no grade. If there is one, trace around it.";
  $("unfamiliar").hidden = !unfamiliar;
  $("probabilities").replaceChildren(
    ...Object.entries(probabilities).flatMap(([name, value]) => [
      element("span", {}, name),
      element("progress", { value, className: name === label ? "called" : "" }),
      element("span", {}, percent(value)),
    ]),
  );
  const { threshold, positive } = model();
  const called = detections ? "Boxes are shown" : `'${positive}' is called`;
  const rule = threshold != null && version === model().version ? ` ${called} from ${percent(threshold)}.` : "";
  $("basis").textContent = `Version ${version}.${rule}${frames ? ` One verdict for ${frames.length} frames.` : ""}`;
  $("detections").replaceChildren(...findings.map((found) => element("li", {}, describe(found))));
  viewer.set({ findings });
}

function describe({ label, score, box, area, diameter, unit }) {
  if (!box) return `${label}: ${size(diameter)} ${unit} at its longest, ${size(area)} ${unit}²`;
  return `${label}, ${percent(score)}, ${Math.round(box[2] - box[0])} × ${Math.round(box[3] - box[1])} px`;
}

function faithfulness({ label, empty, notes, faithfulness }, number) {
  if (!faithfulness) return element("p", { className: "hint" }, notes.join(" "));
  const { score, drop, random_drop, better_than_random } = faithfulness;
  const figures =
    `${number}Without the marked regions, '${label}' goes from ${percent(score)} to ${percent(score - drop)}. ` +
    `Without random ones of the same area, to ${percent(score - random_drop)}.`;
  const lines = [...(empty ? [] : [figures]), ...notes].map((text) => element("p", {}, text));
  return element("div", { className: better_than_random ? "sound" : "warning" }, ...lines);
}

function chooseModel() {
  const { classes = [], negative, finds_region, task } = model() ?? {};
  const options = (first, names, prefix) => [new Option(first, ""), ...names.map((one) => new Option(prefix + one, one))];
  $("target").replaceChildren(...options("Predicted class", classes, "For "));
  $("reading").replaceChildren(...options("Your label (optional)", [...classes, ...(negative ? [negative] : [])], ""));
  const isSegmenter = task === "segment";
  $("method").hidden = task === "mil" || isSegmenter;
  $("target").hidden = isSegmenter && classes.length === 1;
  [$("low").textContent, $("high").textContent] = isSegmenter ? ["sure", "unsure"] : ["weak", "strong"];
  $("region-tools").hidden = !takesMask();
  $("measuring").hidden = !(isSegmenter || finds_region);
  $("export").hidden = !model();
  if (!takesMask()) state.mask = null;
  viewer.set(takesMask() ? { canDraw: true } : { canDraw: false, outline: [], mask: null });
  start(predict);
}

async function sendFeedback(event) {
  event.preventDefault();
  const { prediction, image } = state;
  const given = { agree: event.submitter.value, note: $("note").value, label: $("reading").value };
  try {
    await call(route("feedback"), { image, version: prediction.version, prediction: prediction.label, ...given });
    if (image !== state.image) return;
    $("feedback").reset();
    $("recorded").textContent = `Your ${given.agree === "true" ? "" : "dis"}agreement is recorded.`;
  } catch (error) {
    say(`Your reading was not recorded: ${error.message}`, true);
  }
}

async function exportFeedback() {
  try {
    const response = await call(route("feedback"));
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: `${model().name}-feedback.csv` }).click();
    const [count, files] = ["Count", "Files"].map((part) => response.headers.get(`X-Skipped-${part}`));
    if (count) say(`Feedback files that cannot be read, and are left out of the export (${count}): ${files}`, true);
  } catch (error) {
    say(error.message, true);
  }
}

function onFile(id, open) {
  $(id).onchange = ({ target }) => {
    open(target.files[0]);
    target.value = "";
  };
}

onFile("file", openImage);
onFile("mask", (mask) => {
  state.mask = mask;
  viewer.set({ outline: [], mask: null });
  start(async (ask) => {
    forgetResult();
    const read = async (response) => createImageBitmap(await response.blob());
    viewer.set({ mask: await ask("v1/preview", { image: mask }, read) });
    await predict(ask);
  });
});
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openImage(event.dataTransfer.files[0]);
};
document.onkeydown = document.onkeyup = ({ key, type, target }) => {
  if (key?.toLowerCase() === "h" && !target.matches("textarea, select")) viewer.set({ isPlain: type === "keydown" });
};
$("model").onchange = chooseModel;
$("spacing").onchange = () => start(predict);
$("method").onchange = $("target").onchange = () => start(explain);
$("frame").onchange = () =>
  start(async (ask) => {
    await showFrame(ask);
    if (!state.prediction) return predict(ask);
    showPrediction(state.prediction);
    await explain(ask);
  });
for (const id of ["opacity", "brightness"]) $(id).oninput = () => viewer.set({ [id]: Number($(id).value) });
$("outlines").onchange = () => viewer.set({ showsOutlines: $("outlines").checked });
$("feedback").onsubmit = sendFeedback;
$("export").onclick = exportFeedback;

try {
  state.models = (await (await call("v1/models")).json()).models.filter(({ takes_images }) => takes_images);
  $("model").replaceChildren(...state.models.map(({ name }) => new Option(name, name)));
  chooseModel();
} catch (error) {
  say(error.message, true);
}
