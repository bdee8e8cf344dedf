// The map's panel: what it is for, how it is made, and whether to trust it.
import { $, element, offer, refill, setText } from "../dom.js";
import { forgetFailures } from "./cache.js";
import { state, update } from "./state.js";
import { hasMap } from "./view.js";
import { METHODS, faithfulness, sentence } from "./words.js";

const PATCHES =
  "The model scores small squares of the region one by one. The map shows those that speak for the class.";

function explainThisFrame(changes) {
  state.item.explainedFrame = state.item.frames > 1 ? state.view.wantedFrame : null;
  forgetFailures();
  update(changes);
}

// Boxes of text, each with a class name and its lines.
function remarks({ call, explanation }) {
  const hint = (text) => [{ className: "hint", lines: [text] }];
  if (!hasMap(call, state.target)) {
    const more = call.detections ? " To see where it came closest to a finding, choose a class." : "";
    return hint(`The model found nothing, so there is no map.${more}`);
  }
  if (!explanation) return [];
  if (explanation.error)
    return [{ className: "warning", lines: [`There is no map. ${sentence(explanation.error.message)}`] }];
  if (!explanation.value) return hint("Making the map…");
  const { parts } = explanation.value;
  if (!parts.length) return hint("No place in this image has a score that could be explained.");
  return parts.map((part, index) => {
    const [first, ...others] = faithfulness(part);
    const isSound = part.faithfulness?.matters && call.detections?.length !== 0;
    const className = !part.faithfulness ? "hint" : isSound ? "sound" : "warning";
    return { className, lines: [parts.length > 1 ? `Box ${index + 1}: ${first}` : first, ...others] };
  });
}

function showLegend(model, parts) {
  const labels = [...new Set(parts.filter(({ empty }) => !empty).map(({ label }) => `'${label}'`))];
  const isUncertainty = model.task === "segment";
  $("legend").hidden = !labels.length;
  setText($("low"), isUncertainty ? "sure" : "");
  setText($("high"), isUncertainty ? "unsure" : `speaks for ${labels.join(" or ")}`);
}

export function showExplanation(view) {
  const { model, call, explanation, frame } = view;
  $("explanation").hidden = !call;
  if (!call) return;
  const paragraphs = (lines) => lines.map((text) => element("p", {}, text));
  refill($("faithfulness"), remarks(view), (boxes) =>
    boxes.map(({ className, lines }) => element("div", { className }, ...paragraphs(lines))),
  );
  showLegend(model, explanation?.value?.parts ?? []);

  const isPossible = hasMap(call, state.target);
  $("explain").hidden = !isPossible || Boolean(explanation && !explanation.error);
  setText($("explain"), explanation ? "Try again" : `Make a map of frame ${frame + 1}`);
  offer($("target"), [["", "The model's answer"], ...model.classes.map((name) => [name, name])], state.target);
  $("target-field").hidden = model.task === "segment" && model.classes.length === 1;
  const hasMethods = model.task === "detect" || model.task === "classify";
  $("method-field").hidden = !hasMethods;
  const isOfPatches = explanation?.value?.parts[0]?.method === "patches";
  setText($("method-help"), hasMethods ? METHODS[state.method] : isOfPatches ? PATCHES : "");
}

$("method").onchange = () => explainThisFrame({ method: $("method").value });
$("target").onchange = () => explainThisFrame({ target: $("target").value });
$("explain").onclick = () => explainThisFrame();
