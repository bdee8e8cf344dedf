// All that belongs to the open case and frame, as far as it has arrived.
import { explanationOf, pictureOf, pictureOfMask, predictionOf } from "./answers.js";
import { hashSoon } from "./cases.js";
import { regionOf, restoreRegion, settleRegion } from "./regions.js";
import { state, takesRegion } from "./state.js";

let shown = {};

export function currentView() {
  const { model, item } = state;
  if (!item) return { model };
  hashSoon(item);
  const region = regionOf(model, item);
  const predicting = canPredict(model, item) ? predictionOf(model, item) : {};
  const prediction = predicting.value;
  const wantedFrame = item.frame ?? prediction?.frame ?? 0;
  const loading = pictureOf(item, wantedFrame);
  // Until a frame has arrived, the last one stays, with its own verdict and boxes.
  if (loading.value) shown = { item, frame: wantedFrame, picture: loading.value };
  const { frame = 0, picture } = shown.item === item ? shown : {};
  if (picture && region) settleRegion(item, region, predicting);
  if (picture && takesRegion(model)) restoreRegion(model, item, picture);

  const explained = prediction && explanationFor(model, item, prediction, state.target);
  if (prediction) prepareNext(model, item, !explained || Boolean(explained.entry.value));
  return {
    model,
    item,
    region,
    mask: region?.name && pictureOfMask(region).value,
    picture,
    frame,
    wantedFrame,
    error: loading.error ?? predicting.error,
    prediction: picture && prediction,
    // What the model says of this frame. For a still, that is the prediction.
    call: picture && prediction && callOf(prediction, frame),
    explanation: picture && explained?.frame === frame ? explained.entry : null,
  };
}

export const canPredict = (model, item) => Boolean(model && (!model.needs_mask || regionOf(model, item)));

export const findingsOf = (call) => call?.detections ?? call?.regions ?? call?.regions_of_interest ?? [];

// A map of "nothing found" would light up a place all the same, so there is one only for a class that is asked for.
export function hasMap(call, target) {
  if (call.regions_of_interest?.length === 0) return false;
  return Boolean(target) || call.detections?.length !== 0;
}

const callOf = (prediction, frame) => prediction.frames?.[frame] ?? prediction;

// A map costs an upload of the whole clip, so only the deciding frame gets one unasked.
function explanationFor(model, item, prediction, target) {
  const frame = item.explainedFrame ?? prediction.frame ?? 0;
  const call = callOf(prediction, frame);
  if (!hasMap(call, target)) return null;
  const ownLabel = call.detections || call.regions ? null : call.label;
  return { frame, entry: explanationOf(model, item, { frame, method: state.method, label: target || ownLabel }) };
}

function prepareNext(model, item, isIdle) {
  const next = state.cases[state.cases.indexOf(item) + 1];
  if (!next) return;
  const prediction = canPredict(model, next) ? predictionOf(model, next).value : null;
  pictureOf(next, next.frame ?? prediction?.frame ?? 0);
  if (prediction && isIdle) explanationFor(model, next, prediction, "");
}
