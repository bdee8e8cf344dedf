// The model's answers as a clinician would say them.

export const percent = (share) => (share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.?])$/, ".");
const size = (value) => Number(value.toPrecision(3)).toLocaleString("en");
const quoted = (names, type) => new Intl.ListFormat("en-GB", { type }).format(names.map((name) => `'${name}'`));

export const METHODS = {
  hybrid:
    "Finds the areas that the model responds to most, then hides them in turn and marks those that lower the score.",
  gradcam: "Shows where the model responds most. It is quick, and coarse.",
  lime: "Hides areas at random, many times over, and marks those whose loss lowers the score most. It is slow.",
};

export function aboutModel({ task, classes, purpose, needs_mask, finds_region, learned_images, learned_in_colour }) {
  const graded = needs_mask ? "the region that you draw" : finds_region ? "a region that it finds" : "the whole image";
  const jobs = {
    detect: `It draws a box around each lesion, and calls it ${quoted(classes, "disjunction")}.`,
    segment:
      classes.length > 1 ? `It outlines ${quoted(classes, "conjunction")}.` : "It outlines and measures regions.",
  };
  const kind = learned_in_colour == null ? "image" : learned_in_colour ? "colour image" : "grey-scale image";
  const learned = learned_images ? ` It learned from ${count(learned_images, kind)}.` : "";
  return [
    purpose ||
      "Nobody has recorded which organ and kind of image it is for. Ask its owner, as it gives an answer for any picture.",
    `${jobs[task] ?? `It grades ${graded}: ${quoted(classes, "disjunction")}.`}${learned}`,
  ];
}

// Rounded so that they add up to 100%: the largest remainders are rounded up.
export function shares(probabilities) {
  const rows = Object.entries(probabilities).map(([name, value]) => ({ name, value, whole: Math.floor(100 * value) }));
  const missing = 100 - rows.reduce((sum, { whole }) => sum + whole, 0);
  const remainder = ({ value, whole }) => 100 * value - whole;
  for (const row of rows.toSorted((one, other) => remainder(other) - remainder(one)).slice(0, missing)) row.whole++;
  return rows.map(({ name, value, whole }) => ({ name, value, text: percent(whole / 100) }));
}

// The large words, and the small ones beside them.
export function verdict({ label, probabilities, detections, regions }) {
  if (regions) return [regions.length ? count(regions.length, "region") : label, ""];
  if (detections) return [label, detections.length ? percent(detections[0].score) : "no lesion found"];
  return [label, shares(probabilities).find(({ name }) => name === label)?.text ?? "so no grade"];
}

export function finding({ label, score, box, area, diameter, unit }) {
  if (!box) return `${label}: ${size(diameter)} ${unit} at its longest, ${size(area)} ${unit}²`;
  return `${label}, ${percent(score)}, ${Math.round(box[2] - box[0])} × ${Math.round(box[3] - box[1])} px`;
}

// Sentences on how to read what the model says of one image or frame.
export function basis(model, call) {
  if (call.detections) return aboutBoxes(model, call);
  if (call.regions) return call.regions.length ? [] : ["The model outlined nothing. That does not rule out a finding."];
  if (call.regions_of_interest?.length === 0) {
    return ["The model found no region of interest, so it gives no grade. If there is one, draw it."];
  }
  const found = call.regions_of_interest
    ? ["The model found the outlined region by itself. If that is wrong, draw the right one."]
    : [];
  if (model.threshold == null) return found;
  const rule = `It answers '${model.positive}' from a score of ${percent(model.threshold)} upwards`;
  const isLikeliest = call.probabilities[call.label] === Math.max(...Object.values(call.probabilities));
  return [...found, isLikeliest ? `${rule}.` : `${rule}, which is why its answer is not the longest bar.`];
}

function aboutBoxes({ classes, threshold }, { detections, probabilities }) {
  if (!detections.length) return ["The model marked no lesion. That does not rule one out, so read the whole image."];
  const least = percent(threshold ?? 0.5);
  if (classes.length === 1) return [`A box is drawn from a score of ${least} upwards.`];
  const others = classes.filter((name) => !detections.some(({ label }) => label === name));
  return [
    ...others.map(
      (name) => `Its highest score for '${name}', anywhere in the image, is ${percent(probabilities[name])}.`,
    ),
    `Each class is scored by itself, so the scores need not add up to 100%. A box is drawn where together they reach ${least}.`,
  ];
}

export function aboutClip({ frames, frame, detections, regions }) {
  if (!detections && !regions)
    return `The clip's verdict weighs its frames together. Frame ${frame + 1} speaks most for it.`;
  if (!(detections ?? regions).length) return `Nothing was found on any of the clip's ${frames.length} frames.`;
  return `The clip's verdict is that of frame ${frame + 1}, which has the ${detections ? "strongest" : "largest"} finding.`;
}

// What the reader must know before trusting the verdict.
export function cautions({ positive, task }, { unfamiliar, label, frames }) {
  const lines = [];
  if (unfamiliar)
    lines.push(
      `This ${frames ? "clip" : "image"} is unlike those that the model learned from. Do not rely on the result.`,
    );
  const isPositive = (call) => call.detections?.some((found) => found.label === positive);
  if (task === "detect" && label !== positive && frames?.some(isPositive)) {
    const where = count(frames.filter(isPositive).length, "frame");
    lines.push(`The model also finds '${positive}', on ${where}. See frame ${frames.findIndex(isPositive) + 1}.`);
  }
  return lines.join(" ");
}

// Sentences on whether a map can be trusted.
export function faithfulness({ label, empty, notes, faithfulness }) {
  if (!faithfulness || empty) return notes;
  const { score, drop, random_drop, matters } = faithfulness;
  const advice = `The score for '${label}' depends on the marked areas. Check that they are the finding, and not calipers, text or an artefact.`;
  const figures =
    `With the marked areas hidden, '${label}' goes from ${percent(score)} to ${percent(score - drop)}. ` +
    `With random ones hidden, it goes to ${percent(score - random_drop)} on average.`;
  return [...notes, ...(matters ? [advice] : []), figures];
}
