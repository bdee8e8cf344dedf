// The readings as CSV, with the names of the open files, which the service never learns.
import { $, element } from "../dom.js";
import { call, modelRoute } from "../service.js";
import { hashAll } from "./cases.js";
import { asText, formatCsv, parseCsv } from "./csv.js";
import { state, update } from "./state.js";
import { sentence } from "./words.js";

function withNames([header, ...rows]) {
  const names = new Map();
  for (const { hash, name } of state.cases) names.set(hash, [...(names.get(hash) ?? []), name]);
  const column = header.indexOf("image_sha256");
  // Copies of one image share its readings.
  return [["image", ...header], ...rows.map((row) => [asText(names.get(row[column])?.join(" | ") ?? ""), ...row])];
}

$("export").onclick = async () => {
  const { name } = state.model;
  try {
    const response = await call(modelRoute(name, "feedback"));
    await hashAll();
    const csv = formatCsv(withNames(parseCsv(await response.text())));
    element("a", {
      href: URL.createObjectURL(new Blob([csv], { type: "text/csv" })),
      download: `${name}-feedback.csv`,
    }).click();
    const [count, files] = ["Count", "Files"].map((part) => response.headers.get(`X-Skipped-${part}`));
    update({
      notice: count ? `Feedback files that cannot be read, and are left out of the export (${count}): ${files}` : "",
    });
  } catch (error) {
    update({ notice: `The readings were not exported. ${sentence(error.message)}` });
  }
};
