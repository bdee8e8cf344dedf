// How much each case is worth reading: from a predictions.csv among the opened files, or else by the model's uncertainty.
import { askModel } from "./answers.js";
import { fromText, parseCsv } from "./csv.js";
import { canPredict } from "./view.js";

// The table's priorities, negated, as its first is 1. They are kept by every ending of an image's path, which may start
// at another folder than the page's paths do.
const listed = new Map();

export async function readPriorities(file) {
  const [header, ...rows] = parseCsv(await file.text());
  const [image, priority] = ["image", "priority"].map((column) => header.indexOf(column));
  const ranked = rows.filter((row) => row[image] && Number.isFinite(parseFloat(row[priority])));
  if (!ranked.length) throw new Error("it has no rows with an image and a priority");
  listed.clear();
  for (const row of ranked) {
    for (const ending of endings(fromText(row[image]))) {
      // An ending that several rows share says nothing.
      listed.set(ending, listed.has(ending) ? null : -Number(row[priority]));
    }
  }
}

// Of "a/b.png": itself, and then "b.png".
const endings = (path) => path.split("/").map((_, start, parts) => parts.slice(start).join("/"));

const listedPriority = (item) => listed.get(endings(item.name).find((ending) => listed.has(ending)));

export const isListed = (cases) => cases.some((item) => listedPriority(item) != null);

// A map from cases to numbers, the highest to be read first. Those that cannot be predicted are left out.
export async function priorities(model, cases, signal, onProgress) {
  if (isListed(cases))
    return new Map(cases.map((item) => [item, listedPriority(item)]).filter(([, value]) => value != null));
  const found = new Map();
  for (const [index, item] of cases.entries()) {
    signal.throwIfAborted();
    onProgress(index);
    const uncertainty = canPredict(model, item) ? await uncertaintyOf(model, item, signal) : null;
    if (uncertainty != null) found.set(item, uncertainty);
  }
  return found;
}

async function uncertaintyOf(model, item, signal) {
  const key = `${model.version} ${model.name}`;
  if (!item.uncertainties.has(key)) {
    try {
      item.uncertainties.set(key, (await askModel(model, item, "predict", {}, signal)).uncertainty);
    } catch (error) {
      if (!error.isBadInput) throw error;
    }
  }
  return item.uncertainties.get(key);
}
