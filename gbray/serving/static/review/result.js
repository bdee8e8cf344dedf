// The verdict above the image, and the scores and findings beside it.
import { $, element, refill, setText } from "../dom.js";
import { findingsOf } from "./view.js";
import { aboutClip, basis, cautions, finding, shares, verdict } from "./words.js";

function showVerdict(prefix, scope, call) {
  $(`${prefix}verdict`).hidden = !call;
  const [label, score] = call ? verdict(call) : ["", ""];
  setText($(`${prefix}scope`), scope);
  setText($(`${prefix}label`), label);
  setText($(`${prefix}score`), score);
}

function bars({ label, rows }) {
  return rows.flatMap(({ name, value, text }) => [
    element("span", {}, name),
    element("progress", { value, className: name === label ? "called" : "", ariaLabel: name }),
    element("span", {}, text),
  ]);
}

export function showResult({ model, prediction, call, frame }) {
  const isClip = Boolean(prediction?.frames);
  showVerdict("", isClip ? "Whole clip" : "The model says", prediction);
  showVerdict("frame-", `Frame ${frame + 1}`, isClip ? call : null);
  setText($("cautions"), prediction ? cautions(model, prediction) : "");
  $("result").hidden = !call;
  if (!call) return;

  setText($("result-heading"), isClip ? `Result of frame ${frame + 1}` : "Result");
  // Only a grade's scores are shares of one whole.
  const rows = call.detections || call.regions ? [] : shares(call.probabilities);
  refill($("probabilities"), { label: call.label, rows }, bars);
  refill($("detections"), findingsOf(call).map(finding), (lines) => lines.map((text) => element("li", {}, text)));
  const sentences = [...basis(model, call), ...(isClip ? [aboutClip(prediction)] : [])];
  refill($("basis"), sentences, () => sentences.map((text) => element("p", {}, text)));
}
