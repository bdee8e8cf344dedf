// What the page is waiting for, or what went wrong.
import { $, setText } from "../dom.js";
import { forgetFailures } from "./cache.js";
import { loadReadings, readingsError } from "./readings.js";
import { state, update } from "./state.js";
import { canPredict } from "./view.js";
import { sentence } from "./words.js";

function waitingFor({ model, item, picture, prediction, frame, wantedFrame }) {
  if (!item) return "";
  if (!picture) return "Reading the image…";
  if (frame !== wantedFrame) return `Loading frame ${wantedFrame + 1}…`;
  if (!model || prediction) return "";
  return canPredict(model, item) ? "Predicting…" : "This model needs the region of interest. Draw it, or open a mask.";
}

function failure({ model, item, error }) {
  if (item?.isLost) return "This file has been moved or changed since it was opened. Open it again.";
  if (error) return sentence(error.message);
  const unread = readingsError(model);
  return unread ? `Your earlier readings cannot be shown. ${sentence(unread.message)}` : "";
}

export function showStatus(view) {
  const failed = failure(view);
  setText($("status"), failed || waitingFor(view));
  $("status").className = failed ? "warning" : "";
  $("retry").hidden = !failed;
  setText($("notice"), state.notice);
}

$("retry").onclick = () => {
  forgetFailures();
  if (readingsError(state.model)) loadReadings(state.model);
  update();
};
