// The reader's readings: those that the service holds, and the drafts that it does not hold yet.
// A reading's place is its `model`, the image's `hash`, and the `frame`, which is null for a still or a whole clip.
import { callForJson, modelRoute } from "../service.js";
import { state, update } from "./state.js";
import { count } from "./words.js";

const SAVE_MILLISECONDS = 30_000;

// The service replaces a reading only if it has a name, so a reader who gives none gets one.
export let reader = (localStorage.reader ||= `reader-${crypto.getRandomValues(new Uint16Array(1))[0]}`);

// By reader and model: the `error` of their loading, and by hash and then by frame, the newest readings.
const stores = new Map();
// A draft has its place, a `label`, a `note` and `marks`. After a failed save it has the `error`, and what was `sent`.
const drafts = new Map(JSON.parse(sessionStorage.drafts ?? "[]"));
const saving = new Set();

export function placeOf({ model, item, frame }, extent = state.extent) {
  return { model: model.name, hash: item.hash, frame: item.frames > 1 && extent === "frame" ? frame : null };
}

export const keyOf = ({ model, hash, frame }) => `${hash} ${frame} ${model}`;

export function setReader(name) {
  reader = localStorage.reader = name.trim() || reader;
  update();
}

function storedFor(model, name = reader) {
  const key = `${name}\n${model}`;
  if (!stores.has(key)) {
    stores.set(key, { byHash: new Map() });
    load(model, name);
  }
  return stores.get(key);
}

function remember({ byHash }, reading) {
  const byFrame = byHash.get(reading.image_sha256) ?? new Map();
  byHash.set(reading.image_sha256, byFrame.set(reading.frame, reading));
}

async function load(model, name) {
  const stored = storedFor(model, name);
  stored.error = null;
  try {
    const { readings } = await callForJson(`${modelRoute(model, "feedback")}?${new URLSearchParams({ reader: name })}`);
    // The list has the oldest first, and what was saved while it travelled is newer still.
    const savedMeanwhile = [...stored.byHash.values()].flatMap((byFrame) => [...byFrame.values()]);
    for (const reading of [...readings, ...savedMeanwhile]) remember(stored, reading);
  } catch (error) {
    stored.error = error;
  }
  update();
}

export const loadReadings = (model) => load(model.name, reader);
export const readingsError = (model) => model && storedFor(model.name).error;
export const savedReading = ({ model, hash, frame }) => storedFor(model).byHash.get(hash)?.get(frame);
export const draftAt = (place) => drafts.get(keyOf(place));
export const allDrafts = () => [...drafts.values()];
export const isSaving = (place) => saving.has(keyOf(place));

// What the form shows.
export const contentAt = (place) => contentOf(draftAt(place) ?? savedReading(place));

function contentOf({ label = "", note = "", marks = null } = {}) {
  // A form's line breaks travel as CR LF.
  return { label, note: note.replaceAll("\r\n", "\n"), marks };
}

function keepDrafts() {
  update();
  try {
    sessionStorage.drafts = JSON.stringify([...drafts]);
  } catch {
    // The browser's store is full. The drafts are still on the page, which warns before it is left.
  }
}

export function edit(place, changes) {
  const { error } = draftAt(place) ?? {};
  const content = { ...contentAt(place), ...changes };
  const isAsSaved = JSON.stringify(content) === JSON.stringify(contentOf(savedReading(place)));
  if (isAsSaved && !error && !isSaving(place)) drafts.delete(keyOf(place));
  else drafts.set(keyOf(place), { ...place, ...content, error });
  keepDrafts();
}

export function discard(place) {
  drafts.delete(keyOf(place));
  keepDrafts();
}

// `fields` are those of the request. The draft stays until the service has answered that it holds them.
export async function save(place, fields) {
  const key = keyOf(place);
  if (saving.has(key)) return;
  const draft = { ...place, ...contentAt(place), sent: fields };
  drafts.set(key, draft);
  saving.add(key);
  keepDrafts();
  try {
    const signal = AbortSignal.timeout(SAVE_MILLISECONDS);
    const reading = await callForJson(modelRoute(place.model, "feedback"), { fields, signal });
    remember(storedFor(place.model, fields.reader), reading);
    // What was typed meanwhile is a new draft.
    if (drafts.get(key) === draft) drafts.delete(key);
  } catch (error) {
    if (drafts.has(key)) drafts.get(key).error = error.message;
  }
  saving.delete(key);
  keepDrafts();
}

// A case's line in the worklist.
export function progressOf(model, { hash }) {
  if (!model || !hash) return { text: "" };
  const byFrame = storedFor(model.name).byHash.get(hash) ?? new Map();
  const own = allDrafts().filter((draft) => draft.hash === hash && draft.model === model.name);
  if (own.length) return { hasDraft: true, text: own.every(isSaving) ? "saving…" : "not saved" };
  if (!byFrame.size) return { text: "" };
  const whole = byFrame.get(null);
  return { isDone: true, text: !whole ? `${count(byFrame.size, "frame")} read` : whole.agree ? "agreed" : "disagreed" };
}

window.onbeforeunload = (event) => {
  if (drafts.size) event.preventDefault();
};
