// The OpenAPI description as a page.
import { call, element } from "./service.js";

function fieldRow(name, field, isRequired) {
  const kind = field.anyOf?.[0] ?? field;
  const type = kind.format === "binary" ? "file" : (kind.enum?.join(", ") ?? kind.type);
  const range = "maximum" in kind ? `, ${kind.minimum} to ${kind.maximum}` : "";
  const cells = [type + range, isRequired ? "required" : String(field.default ?? ""), field.description ?? ""];
  return element("tr", {}, element("th", {}, name), ...cells.map((text) => element("td", {}, text)));
}

function section(path, method, route) {
  const form = route.requestBody?.content["multipart/form-data"].schema;
  const fields = (form?.required ?? []).map((name) => (name === "image" ? "-F image=@scan.png " : `-F ${name}=true `));
  const rows = Object.entries(form?.properties ?? {}).map(([name, one]) => fieldRow(name, one, form.required.includes(name)));
  return element(
    "section",
    {},
    element("h2", {}, `${method.toUpperCase()} ${path}`),
    element("p", {}, ...route.description.split("`").map((text, index) => (index % 2 ? element("code", {}, text) : text))),
    element("table", {}, ...rows),
    element("pre", {}, `curl ${fields.join("")}${location.origin}${path.replace("{name}", "NAME")}`),
  );
}

const api = await (await call("openapi.json")).json();
const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, route]) => section(path, method, route)),
);
document.getElementById("routes").append(element("p", {}, api.info.description), ...routes);
