// A response as elements.
import { element } from "../dom.js";

const LONGEST_TEXT = 300;

const shortened = (_, value) =>
  typeof value === "string" && value.length > LONGEST_TEXT
    ? `${value.slice(0, 60)}… (${value.length} characters)`
    : value;

export async function showAnswer(response) {
  const type = response.headers.get("Content-Type") ?? "";
  const own = [...response.headers].filter(([name]) => name.startsWith("x-") && name !== "x-request-id");
  const head = [`${response.status} ${response.statusText}`, type, ...own.map((pair) => pair.join(": "))].join(" · ");
  const status = element("p", { className: response.ok ? "sound" : "warning" }, head);
  if (type.startsWith("image/"))
    return [status, element("img", { src: URL.createObjectURL(await response.blob()), alt: "The answer" })];
  if (!type.startsWith("application/json")) return [status, element("pre", {}, await response.text())];
  const answer = await response.json();
  const overlay = answer.overlay
    ? [element("img", { src: `data:image/png;base64,${answer.overlay}`, alt: "The overlay" })]
    : [];
  return [status, element("pre", {}, JSON.stringify(answer, shortened, 2)), ...overlay];
}
