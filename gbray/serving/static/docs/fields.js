// A control for each field of a route.
import { element } from "../dom.js";

const select = (choices) => element("select", {}, ...choices.map((choice) => new Option(choice, choice)));

function control(schema, isRequired) {
  const kind = schema.anyOf?.[0] ?? schema;
  const choices = kind.type === "boolean" ? ["true", "false"] : kind.enum;
  if (kind.format === "binary") return element("input", { type: "file" });
  if (choices) return select(isRequired ? choices : ["", ...choices]);
  return element("input", { placeholder: schema.default ?? "", spellcheck: false });
}

function facts(schema, isRequired) {
  const kind = schema.anyOf?.[0] ?? schema;
  const range = "maximum" in kind ? `, ${kind.minimum} to ${kind.maximum}` : "";
  const type = kind.format === "binary" ? "file" : (kind.enum?.join(", ") ?? kind.type ?? "text");
  const absence = isRequired
    ? "; required"
    : schema.default != null && schema.default !== ""
      ? `; by default ${schema.default}`
      : "";
  return `${schema.description ?? ""} (${type}${range}${absence})`.trim();
}

// The `input`, and the `row` that shows it.
export function describedField(name, schema, isRequired) {
  const input = Object.assign(control(schema, isRequired), { name });
  const row = element(
    "label",
    {},
    element("code", {}, name),
    input,
    element("span", { className: "hint" }, facts(schema, isRequired)),
  );
  return { input, row };
}

// What is filled in, by name.
export function valuesOf(fields) {
  const pairs = fields.map(({ input }) => [input.name, input.files ? input.files[0] : input.value]);
  return Object.fromEntries(pairs.filter(([, value]) => value));
}
