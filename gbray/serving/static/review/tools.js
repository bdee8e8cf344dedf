// The bar under the image.
import { $, setText } from "../dom.js";
import { canDraw, startDrawing, stopDrawing } from "./drawing.js";
import { canUndoMarks, undoMarks } from "./marks.js";
import { maskRegion, setRegion, undoRegion } from "./regions.js";
import { marksLesions, state, takesRegion, update } from "./state.js";

const BY_KEYS =
  "With keys: the arrows move, Shift and arrows resize, Space sets a corner of an outline, Enter ends, Esc cancels.";

const canUndo = (view) => canDraw(view) && (takesRegion(view.model) ? Boolean(view.region) : canUndoMarks(view));

export function undo() {
  const { view } = state;
  if (!canUndo(view)) return;
  stopDrawing();
  if (takesRegion(view.model)) undoRegion(view.item);
  else undoMarks(view);
}

function help({ model, region }) {
  if (!state.sketch?.isAsked) return region?.name ? `The region is from ${region.name}.` : "";
  if (state.sketch.box) return BY_KEYS;
  return model.task === "segment" ? "Trace around the region." : "Trace around it, or drag a rectangle over it.";
}

export function showTools(view) {
  const { model, item, picture } = view;
  $("tools").hidden = !picture;
  if (!picture) return;
  const action = takesRegion(model) ? "Draw region" : model?.task === "detect" ? "Add box" : "Add outline";
  $("draw").hidden = $("undo").hidden = !(takesRegion(model) || marksLesions(model));
  setText($("draw"), state.sketch?.isAsked ? "Cancel" : action);
  $("draw").ariaDisabled = !canDraw(view);
  $("undo").ariaDisabled = !canUndo(view);
  setText($("drawing-help"), help(view));
  $("open-mask").hidden = !takesRegion(model);
  $("measuring").hidden = !(model?.task === "segment" || model?.finds_region);
  if (document.activeElement !== $("spacing")) $("spacing").value = item.spacing;
}

$("draw").onclick = (event) => (state.sketch ? stopDrawing() : startDrawing(event));
$("undo").onclick = undo;
$("mask").onchange = ({ target }) => {
  if (target.files.length) setRegion(state.item, maskRegion(target.files[0]));
  target.value = "";
};
$("spacing").onchange = ({ target }) => {
  if (!target.reportValidity()) return;
  state.item.spacing = target.value;
  update();
};
for (const id of ["opacity", "brightness", "outlines"]) $(id).oninput = () => update();
