// A reader's corrections to the label, boxes and outlines of a detector or a segmenter. They are kept consistent.
import { contentAt, edit, keyOf, placeOf } from "./readings.js";
import { areaOf } from "./shapes.js";
import { update } from "./state.js";
import { findingsOf } from "./view.js";

// By place, the earlier states of its label and marks.
const histories = new Map();

// Marks lie on one frame.
const placeOfMarks = (view) => placeOf(view, "frame");

// The reader's, or null while the model's stand.
export const correctedMarks = (view) => contentAt(placeOfMarks(view)).marks;

// A correction starts from the model's findings. An outline that encloses nothing could not be saved.
export function marksOf(view) {
  const asMark = ({ label, box, outline }) => (outline && areaOf(outline) >= 1 ? { label, outline } : { label, box });
  return (
    correctedMarks(view) ??
    findingsOf(view.call)
      .map(asMark)
      .filter(({ box, outline }) => box ?? outline)
  );
}

function change(view, changes) {
  const place = placeOfMarks(view);
  const { label, marks } = contentAt(place);
  const history = histories.get(keyOf(place)) ?? [];
  histories.set(keyOf(place), [...history, { label, marks }]);
  edit(place, changes);
  update({ extent: "frame", notice: "" });
}

function setMarks(view, marks) {
  const label = contentAt(placeOfMarks(view)).label || view.call.label;
  const isMarked = marks.some((mark) => mark.label === label);
  change(view, { marks, label: isMarked ? label : (marks[0]?.label ?? view.model.negative) });
}

// `index` is that of the mark that it replaces, if any.
export function putMark(view, shape, index) {
  const marks = marksOf(view);
  if (index != null) return setMarks(view, marks.with(index, { label: marks[index].label, ...shape }));
  const { classes, positive } = view.model;
  const label =
    [contentAt(placeOfMarks(view)).label, view.call.label].find((name) => classes.includes(name)) ?? positive;
  setMarks(view, [...marks, { label, ...shape }]);
}

export const removeMark = (view, index) => setMarks(view, marksOf(view).toSpliced(index, 1));

export function relabelMark(view, index, label) {
  const marks = marksOf(view);
  setMarks(view, marks.with(index, { ...marks[index], label }));
}

// The marks follow the image's label: "nothing found" has none, and another class takes over those of the last.
export function relabelImage(view, label) {
  const marks = marksOf(view);
  if (!label || !marks.length || marks.some((mark) => mark.label === label)) return change(view, { label });
  if (label === view.model.negative) return change(view, { label, marks: [] });
  const before = contentAt(placeOfMarks(view)).label || marks[0].label;
  change(view, { label, marks: marks.map((mark) => (mark.label === before ? { ...mark, label } : mark)) });
}

export const restoreModelsMarks = (view) => change(view, { label: "", marks: null });

export const canUndoMarks = (view) => Boolean(histories.get(keyOf(placeOfMarks(view)))?.length);

export function undoMarks(view) {
  const place = placeOfMarks(view);
  const { label, marks } = histories.get(keyOf(place)).pop();
  edit(place, { label, marks });
}
