// The keyboard's shortcuts.
import { $ } from "../dom.js";
import { stepCase } from "./cases.js";
import { goToFrame } from "./clip.js";
import { drawWithKey, startDrawing, stopDrawing } from "./drawing.js";
import { submit } from "./reading-form.js";
import { state, update } from "./state.js";
import { undo } from "./tools.js";

const TAKES_LETTERS = "textarea, select, input:not([type=range], [type=checkbox], [type=file])";

const stepSideways = (step) => (state.item.frames > 1 ? goToFrame(state.view.wantedFrame + step) : stepCase(step));

const STEPS = {
  arrowdown: () => stepCase(1),
  arrowup: () => stepCase(-1),
  arrowright: () => stepSideways(1),
  arrowleft: () => stepSideways(-1),
  n: () => stepCase(1),
  p: () => stepCase(-1),
};
// A key that is held down does these once.
const ACTIONS = {
  a: () => submit(true),
  d: () => submit(false),
  r: (event) => startDrawing(event),
  u: undo,
  h: () => update({ isPlain: true }),
};

function actionOf({ key, target, ctrlKey, metaKey, altKey, repeat }) {
  const name = key.toLowerCase();
  if (ctrlKey || metaKey || altKey) return name === "z" && !altKey ? undo : null;
  if (name.startsWith("arrow") && target.matches("[type=range]")) return null;
  return STEPS[name] ?? (repeat ? null : ACTIONS[name]);
}

document.onkeydown = (event) => {
  // A browser that fills in a field sends an event with no key.
  if (!state.item || !event.key || event.target.closest("dialog")) return;
  const isTyping = event.target.matches(TAKES_LETTERS);
  if (event.key === "Escape") return isTyping ? event.target.blur() : stopDrawing();
  if (isTyping) return;
  if (event.target === $("canvas") && drawWithKey(event)) return event.preventDefault();
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action(event);
};

document.onkeyup = ({ key }) => {
  if (key?.toLowerCase() === "h") update({ isPlain: false });
};
window.onblur = () => update({ isPlain: false });
