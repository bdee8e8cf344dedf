// The choice of a model, what it is for, and the champions that failed to load.
import { $, element, offer, refill } from "../dom.js";
import { callForJson } from "../service.js";
import { state, update } from "./state.js";
import { aboutModel, sentence } from "./words.js";

let problems = [];

export async function loadModels() {
  try {
    const answer = await callForJson("v1/models");
    const models = answer.models.filter(({ takes_images }) => takes_images);
    const model = models.find(({ name }) => name === (state.model?.name ?? sessionStorage.model)) ?? models[0];
    problems = answer.problems.map(({ name, detail }) => {
      const served = answer.models.find((one) => one.name === name);
      const outcome = served ? `still answers with version ${served.version}` : "is not available";
      return `The model '${name}' ${outcome}, as its champion failed to load. ${sentence(detail)}`;
    });
    if (!models.length && !problems.length)
      problems = ["No model for images has a champion yet. Run a study, then reload this page."];
    update({ models, model, target: "" });
  } catch (error) {
    problems = [`The models cannot be listed, as ${error.message}. Reload this page.`];
    update();
  }
}

export function chooseModel(name) {
  sessionStorage.model = name;
  update({ model: state.models.find((one) => one.name === name) ?? state.model, target: "", notice: "" });
}

export function showModels({ model }) {
  offer(
    $("model"),
    state.models.map(({ name, version }) => [name, `${name} (version ${version})`]),
    model?.name,
  );
  refill($("problems"), problems, () => problems.map((text) => element("p", { className: "warning" }, text)));
  refill($("about"), model ? aboutModel(model) : [], (lines) => lines.map((text) => element("p", {}, text)));
  $("export").hidden = !model;
}

$("model").onchange = () => chooseModel($("model").value);
