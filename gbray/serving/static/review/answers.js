// The pictures, predictions and maps of the cases. Each function gives a cache's entry, and asks the service if it must.
import { callForJson, fromBase64, modelRoute } from "../service.js";
import { Cache } from "./cache.js";
import { loadModels } from "./models.js";
import { regionOf } from "./regions.js";

const runs = new Cache(4);
const pictures = new Cache(8);
const masks = new Cache(4);
const predictions = new Cache(50);
const explanations = new Cache(10);

async function askForRun(image, frame, signal) {
  const run = await callForJson("v1/frames", { fields: { image, frame }, signal });
  return { ...run, pictures: run.pictures.map(fromBase64) };
}

// A clip's frames come in long runs, so stepping through them uploads nothing.
export function pictureOf(item, frame) {
  const start = item.runLength ? frame - (frame % item.runLength) : 0;
  const run = runs.get([item.id, start], async (signal) => {
    const answer = await askForRun(item.file, start, signal);
    item.frames = answer.frames;
    item.runLength ??= answer.pictures.length;
    return answer;
  });
  if (!run.value) return run;
  return pictures.get([item.id, frame], () => createImageBitmap(run.value.pictures[frame - start]));
}

export function pictureOfMask(region) {
  return masks.get([region.id], async (signal) =>
    createImageBitmap((await askForRun(region.file, 0, signal)).pictures[0]),
  );
}

const question = (model, item) => [model.name, model.version, item.id, regionOf(model, item)?.id, item.spacing];

export async function askModel(model, item, action, options, signal) {
  const upload = { image: item.file, mask: await regionOf(model, item)?.file, spacing: item.spacing || null };
  const answer = await callForJson(modelRoute(model.name, action), { fields: { ...upload, ...options }, signal });
  if (answer.version === model.version) return answer;
  // The classes and the threshold on the page are another version's.
  await loadModels();
  throw new Error("the model is being replaced by another version");
}

export function predictionOf(model, item) {
  return predictions.get(question(model, item), (signal) => askModel(model, item, "predict", {}, signal));
}

// `options` are the `frame`, the `method` and the `label`.
export function explanationOf(model, item, options) {
  return explanations.get([...question(model, item), options], async (signal) => {
    const answer = await askModel(model, item, "explain", { ...options, alpha: 1 }, signal);
    return { parts: answer.explanations, heat: await createImageBitmap(fromBase64(answer.overlay)) };
  });
}
