// The OpenAPI description as a page, with a form for each route.
import { routeSection } from "./docs/route.js";
import { $, element } from "./dom.js";
import { callForJson } from "./service.js";

try {
  const [api, { models }] = await Promise.all([callForJson("openapi.json"), callForJson("v1/models")]);
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, route]) => routeSection(path, method, route, models)),
  );
  $("routes").append(element("p", {}, api.info.description), ...routes);
  // A plain link would go without the key.
  $("description").href = URL.createObjectURL(new Blob([JSON.stringify(api, null, 2)], { type: "application/json" }));
} catch (error) {
  $("routes").append(element("p", { className: "warning" }, `The routes cannot be listed, as ${error.message}.`));
}
