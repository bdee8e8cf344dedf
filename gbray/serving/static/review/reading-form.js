// The form in which a reader agrees, disagrees and corrects.
import { $, button, element, offer, refill, setText } from "../dom.js";
import { startDrawing } from "./drawing.js";
import { marksOf, relabelImage, relabelMark, removeMark, restoreModelsMarks } from "./marks.js";
import {
  contentAt,
  discard,
  draftAt,
  edit,
  isSaving,
  placeOf,
  reader,
  save,
  savedReading,
  setReader,
} from "./readings.js";
import { cornersOf } from "./shapes.js";
import { marksLesions, state, takesRegion, update } from "./state.js";
import { sentence } from "./words.js";

const isOfWholeClip = ({ item }) => item.frames > 1 && state.extent === "clip";
const hasMarks = (view) => marksLesions(view.model) && !isOfWholeClip(view);
const shownLabel = (view) => (isOfWholeClip(view) ? view.prediction : view.call)?.label;
const isReady = ({ model, item, picture }) => Boolean(model && item?.hash && picture);

// Why the reader's last click saved nothing. It lasts as long as what it is about.
let objection = {};

function objectionTo(view, agrees, { label, marks }) {
  const said = shownLabel(view);
  if (agrees && label && label !== said) {
    return `Your label is '${label}', and the model's is '${said}'. Save yours with Disagree, or take it back.`;
  }
  if (agrees && marks && marksLesions(view.model))
    return "You have corrected the model's marks. Save them with Disagree, or take them back.";
  const lacksMark = marksLesions(view.model) && marks?.length === 0 && label && label !== view.model.negative;
  return lacksMark ? `Nothing is marked as '${label}'. Draw it, or change the label.` : "";
}

export function submit(agrees) {
  const { view } = state;
  if (!isReady(view) || !view.call) return;
  const place = placeOf(view);
  const content = contentAt(place);
  objection = { text: objectionTo(view, agrees, content), about: JSON.stringify([place, content]) };
  if (objection.text) return update();
  const prediction = shownLabel(view);
  const region = view.region?.shape && [{ label: content.label || prediction, ...view.region.shape }];
  const marks = marksLesions(view.model) ? content.marks : region;
  save(place, {
    image_sha256: place.hash,
    frame: place.frame,
    version: view.prediction.version,
    reader,
    agree: agrees,
    prediction,
    label: content.label,
    note: content.note,
    marks: marks && JSON.stringify(marks),
  });
}

// The line under the buttons, and its class name.
function outcome(view, place) {
  const [draft, saved] = [draftAt(place), savedReading(place)];
  if (isSaving(place)) return ["Saving…", "hint"];
  if (objection.text && objection.about === JSON.stringify([place, contentAt(place)]))
    return [objection.text, "warning"];
  if (draft?.error) return [`Not saved. ${sentence(draft.error)}`, "warning"];
  if (draft) return ["Not saved yet. Choose Agree or Disagree.", "hint"];
  if (!saved) return ["", ""];
  if (hasNewRegion(view, saved))
    return [`Your saved reading, of '${saved.prediction}', is of another region. Save again to replace it.`, "warning"];
  const version = saved.version === view.model.version ? "" : ` from version ${saved.version}`;
  const recorded = `Your ${saved.agree ? "" : "dis"}agreement with '${saved.prediction}'${version} is recorded.`;
  return [`${recorded} ${advice(view, saved)}`, "sound"];
}

function hasNewRegion({ model, region }, { marks }) {
  const corners = (shape) => JSON.stringify(shape && cornersOf(shape));
  return takesRegion(model) && corners(region?.shape) !== corners(marks?.[0]);
}

function advice({ model }, { agree, label, marks, prediction }) {
  if (!agree && !label) return "Add the right label, so that the next model can learn from it.";
  const lacksPlace =
    marksLesions(model) && !agree && !marks && label !== model.negative && prediction === model.negative;
  return lacksPlace ? "Mark the finding too, so that the next model can learn from it." : "You can still change it.";
}

function markRow({ classes }, { label, kind }, index) {
  const name = `${kind} ${index + 1}`;
  const choice = element("select", { ariaLabel: `Class of ${name}`, hidden: classes.length === 1 });
  offer(
    choice,
    classes.map((one) => [one, one]),
    label,
  );
  choice.onchange = () => relabelMark(state.view, index, choice.value);
  return element(
    "li",
    {},
    element("span", {}, name),
    choice,
    button("Redraw", (event) => startDrawing(event, index), { ariaLabel: `Redraw ${name}` }),
    button("Remove", () => removeMark(state.view, index), { ariaLabel: `Remove ${name}` }),
  );
}

function showMarks(view, isCorrected) {
  const kind = view.model.task === "detect" ? "Box" : "Outline";
  const rows = hasMarks(view) && view.call ? marksOf(view).map(({ label }) => ({ label, kind })) : [];
  const hadFocus = $("marks").contains(document.activeElement);
  const focused = [...$("marks").querySelectorAll("select, button")].indexOf(document.activeElement);
  refill($("marks"), [view.model.classes, rows], () => rows.map((row, index) => markRow(view.model, row, index)));
  if (hadFocus) ($("marks").querySelectorAll("select, button")[focused] ?? $("disagree")).focus();
  $("restore").hidden = !(hasMarks(view) && isCorrected);
}

export function showReading(view) {
  if (document.activeElement !== $("reader")) $("reader").value = reader;
  $("feedback").hidden = !isReady(view);
  if (!isReady(view)) return;
  const { model, item, frame } = view;
  const place = placeOf(view);
  const { label, note, marks } = contentAt(place);
  $("extent-field").hidden = item.frames === 1;
  offer(
    $("extent"),
    [
      ["clip", "The whole clip"],
      ["frame", `Frame ${frame + 1}`],
    ],
    state.extent,
  );
  const labels = [...model.classes, ...(model.negative ? [model.negative] : [])];
  offer($("reading"), [["", "Choose to correct the model"], ...labels.map((one) => [one, one])], label);
  $("reading").disabled = hasMarks(view) && !view.call;
  if ($("note").value !== note) $("note").value = note;
  showMarks(view, Boolean(marks));

  const saved = draftAt(place) ? null : savedReading(place);
  for (const [id, agrees] of [
    ["agree", true],
    ["disagree", false],
  ]) {
    // A button that is disabled outright loses the keyboard's focus.
    $(id).ariaDisabled = !view.call || isSaving(place);
    $(id).ariaPressed = saved?.agree === agrees;
  }
  const [text, className] = outcome(view, place);
  setText($("recorded"), text);
  $("recorded").className = className;
  $("discard").hidden = !draftAt(place) || isSaving(place);
}

$("feedback").onsubmit = (event) => event.preventDefault();
$("agree").onclick = () => submit(true);
$("disagree").onclick = () => submit(false);
$("discard").onclick = () => discard(placeOf(state.view));
$("restore").onclick = () => restoreModelsMarks(state.view);
$("extent").onchange = () => update({ extent: $("extent").value });
$("reader").onchange = () => setReader($("reader").value);
$("note").oninput = () => {
  // The clip must not jump to its deciding frame under a note on this one.
  if (placeOf(state.view).frame != null) state.item.frame ??= state.view.frame;
  edit(placeOf(state.view), { note: $("note").value });
};
$("reading").onchange = () => {
  if (hasMarks(state.view)) relabelImage(state.view, $("reading").value);
  else edit(placeOf(state.view), { label: $("reading").value });
};
