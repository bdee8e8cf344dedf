// The banner of readings that are not saved. It stays, whichever file or model is open, until each is saved or dropped.
import { $, button, element, refill } from "../dom.js";
import { openCase } from "./cases.js";
import { chooseModel } from "./models.js";
import { allDrafts, discard, draftAt, isSaving, keyOf, placeOf, save } from "./readings.js";
import { state, update } from "./state.js";
import { sentence } from "./words.js";

const caseOf = ({ hash }) => state.cases.find((item) => item.hash === hash);

function show(place) {
  const item = caseOf(place);
  chooseModel(place.model);
  openCase(item);
  item.frame = place.frame ?? item.frame;
  update({ extent: place.frame == null ? "clip" : "frame" });
}

function row({ place, name, error, canResend }) {
  const frame = place.frame == null ? "" : `, frame ${place.frame + 1}`;
  const what = `Your reading of ${name ?? "a file that is not open"}${frame}, for '${place.model}', is not saved.`;
  return element(
    "p",
    {},
    element("span", {}, error ? `${what} ${sentence(error)}` : what),
    button("Try again", () => save(place, draftAt(place).sent), { hidden: !canResend }),
    button("Show", () => show(place), { hidden: !name }),
    button("Discard", () => discard(place)),
  );
}

export function showUnsaved(view) {
  const shown = view.model && view.item && keyOf(placeOf(view));
  const rows = allDrafts()
    .filter((draft) => !isSaving(draft) && (draft.error || keyOf(draft) !== shown))
    .map(({ model, hash, frame, error, sent }) => ({
      place: { model, hash, frame },
      name: caseOf({ hash })?.name,
      error,
      canResend: Boolean(sent),
    }));
  refill($("unsaved"), rows, () => rows.map(row));
}
