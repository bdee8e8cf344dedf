// The list of open files: their names, what is done, and their order.
import { $, button, element, refill, setText } from "../dom.js";
import { addCases, openCase, stepCase } from "./cases.js";
import { byName, chosenFiles, droppedFiles } from "./files.js";
import { isListed, priorities, readPriorities } from "./priority.js";
import { progressOf } from "./readings.js";
import { state, update } from "./state.js";
import { count, sentence } from "./words.js";

const rows = new WeakMap();
let sorting = new AbortController();
let sortedFor = null;
let [aboutFiles, aboutOrder] = ["", ""];
let scrolledTo = null;

async function open(opened) {
  if (!opened.length) return;
  const table = opened.find(({ file }) => file.name === "predictions.csv");
  const cases = addCases(opened);
  const others = opened.length - cases.length - (table ? 1 : 0);
  aboutFiles = others ? `Not listed: ${count(others, "file")} (masks, or no images).` : "";
  if (cases.length) openCase(cases[0]);
  else if (!table) update({ notice: "None of these files is a DICOM, PNG, JPEG, TIFF, BMP, MP4, MOV or AVI file." });
  if (table) {
    await readPriorities(table.file).catch((error) =>
      update({ notice: `predictions.csv is not used: ${error.message}.` }),
    );
  }
  sort();
}

async function sort() {
  sorting.abort();
  const { signal } = (sorting = new AbortController());
  const { model, item, cases } = state;
  const named = cases.toSorted((one, other) => byName(one.name, other.name));
  sortedFor = model;
  aboutOrder = "";
  if ($("order").value === "name") return update({ cases: named });
  try {
    const onProgress = (done) => {
      aboutOrder = `Ranking: ${done} of ${cases.length} predicted…`;
      update();
    };
    const found = await priorities(model, named, signal, onProgress);
    signal.throwIfAborted();
    const ranked = [...found.keys()].sort((one, other) => found.get(other) - found.get(one));
    const unranked = named.filter((one) => !found.has(one));
    aboutOrder = isListed(cases) ? "In the order of predictions.csv." : "First what the model is least sure of.";
    if (unranked.length) aboutOrder += ` Last, with no priority: ${count(unranked.length, "file")}.`;
    update({ cases: [...ranked, ...unranked] });
    // A reader who has gone on meanwhile is not interrupted.
    const isWaiting = item && item === state.item && !progressOf(model, item).hasDraft;
    if (isWaiting) openCase(state.cases.find((one) => !progressOf(model, one).isDone) ?? item);
  } catch (error) {
    if (signal.aborted) return;
    $("order").value = "name";
    aboutOrder = `Sorting by priority failed. ${sentence(error.message)}`;
    update({ cases: named });
  }
}

function rowOf(item) {
  if (!rows.has(item)) {
    const row = button("", () => openCase(item), { title: item.name });
    row.append(element("span", {}, item.name.split("/").at(-1)), element("small"));
    rows.set(item, row);
  }
  return rows.get(item);
}

export function showWorklist({ model, item }) {
  const { cases } = state;
  if (model !== sortedFor && $("order").value === "priority") sort();
  $("worklist").hidden = $("top").hidden = !cases.length;
  refill(
    $("cases"),
    cases.map(({ id }) => id),
    () => cases.map((one) => element("li", {}, rowOf(one))),
  );
  let done = 0;
  for (const one of cases) {
    const [row, progress] = [rowOf(one), progressOf(model, one)];
    if (progress.isDone) done++;
    setText(row.lastChild, progress.text);
    row.classList.toggle("unsaved", Boolean(progress.hasDraft));
    row.ariaCurrent = one === item ? "true" : null;
    // One stop for the Tab key, however long the list.
    row.tabIndex = one === item ? 0 : -1;
  }
  setText($("progress"), `Worklist: ${done} of ${cases.length} read`);
  setText($("listing"), `${aboutOrder} ${aboutFiles}`.trim());
  if (item) showPosition(item, cases.indexOf(item));
}

function showPosition(item, index) {
  setText($("name"), item.name);
  setText($("position"), `${index + 1} of ${state.cases.length}`);
  $("previous").ariaDisabled = index === 0;
  $("next").ariaDisabled = index === state.cases.length - 1;
  if (scrolledTo === `${item.id} ${index}`) return;
  scrolledTo = `${item.id} ${index}`;
  // Not scrollIntoView, which on a phone would move the image off the screen.
  $("cases").scrollTop = rowOf(item).offsetTop - $("cases").clientHeight / 2;
  if ($("cases").contains(document.activeElement)) rowOf(item).focus({ preventScroll: true });
}

$("file").onchange = $("folder").onchange = ({ target }) => {
  open(chosenFiles(target));
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  droppedFiles(event.dataTransfer).then(open, () =>
    update({ notice: "The dropped files cannot be read. Use Open files." }),
  );
};
$("order").onchange = sort;
$("previous").onclick = () => stepCase(-1);
$("next").onclick = () => stepCase(1);
$("clear").onclick = () => {
  aboutFiles = "";
  update({ cases: [], item: null, notice: "" });
  sort();
};
