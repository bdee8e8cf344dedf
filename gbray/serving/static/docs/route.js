// One route: its description, a form that sends it, and the same request for curl.
import { element } from "../dom.js";
import { send } from "../service.js";
import { showAnswer } from "./answer.js";
import { curl } from "./curl.js";
import { describedField, valuesOf } from "./fields.js";

function fieldsOf(route, models) {
  const form = route.requestBody?.content["multipart/form-data"].schema;
  const placed = (where) => (route.parameters ?? []).filter((one) => one.in === where);
  const names = { enum: models.map(({ name }) => name), description: "The model." };
  const types = Object.keys(route.responses[200]?.content ?? {});
  return {
    inPath: placed("path").map(({ name }) => describedField(name, names, true)),
    inQuery: placed("query").map(({ name, schema, required }) => describedField(name, schema, required)),
    inForm: Object.entries(form?.properties ?? {}).map(([name, schema]) =>
      describedField(name, schema, form.required.includes(name)),
    ),
    inHeaders: types.length > 1 ? [describedField("Accept", { enum: types, description: "A header." }, false)] : [],
  };
}

function requestOf(path, method, { inPath, inQuery, inForm, inHeaders }) {
  const { name = "NAME" } = valuesOf(inPath);
  const query = String(new URLSearchParams(valuesOf(inQuery)));
  return {
    model: name,
    path: `${path.slice(1).replace("{name}", encodeURIComponent(name))}${query && `?${query}`}`,
    fields: method === "post" ? valuesOf(inForm) : null,
    accept: valuesOf(inHeaders).Accept,
  };
}

// With stand-ins for the files that are needed and not chosen yet.
function example(request, inForm, models) {
  if (!request.fields) return curl(request);
  const takesMask = inForm.some(({ input }) => input.name === "mask");
  const needsMask = takesMask && models.some(({ name, needs_mask }) => name === request.model && needs_mask);
  const image = request.fields.image_sha256 ? {} : { image: new File([], "scan.png") };
  const fields = { ...image, ...(needsMask && { mask: new File([], "mask.png") }), ...request.fields };
  const hint = takesMask && !fields.mask ? "# For a model that grades a region, add -F mask=@mask.png\n" : "";
  return hint + curl({ ...request, fields });
}

export function routeSection(path, method, route, models) {
  const fields = fieldsOf(route, models);
  const [command, answer] = [element("pre", { className: "curl" }), element("output")];
  const rows = Object.values(fields).flatMap((some) => some.map(({ row }) => row));
  const form = element("form", {}, ...rows, command, element("button", {}, "Send"), answer);
  let sending = new AbortController();

  form.oninput = () => (command.textContent = example(requestOf(path, method, fields), fields.inForm, models));
  form.oninput();
  form.onsubmit = async (event) => {
    event.preventDefault();
    sending.abort();
    const { signal } = (sending = new AbortController());
    const request = requestOf(path, method, fields);
    answer.replaceChildren(element("p", { className: "hint" }, "Waiting…"));
    const shown = await send(request.path, { ...request, signal })
      .then(showAnswer)
      .catch((error) => [element("p", { className: "warning" }, `No answer: ${error.message}.`)]);
    if (!signal.aborted) answer.replaceChildren(...shown);
  };
  const description = route.description.split("`").map((text, index) => (index % 2 ? element("code", {}, text) : text));
  return element(
    "section",
    {},
    element("h2", {}, `${method.toUpperCase()} ${path}`),
    element("p", {}, ...description),
    form,
  );
}
