// Calls to the service, and the dialog that asks for its key.
import { element } from "./dom.js";

const MOST_WAITS = 3;

class Refusal extends Error {
  constructor(status, detail) {
    super(detail ?? `the service answered ${status}`);
    this.isBadInput = status === 413 || status === 422;
  }
}

let asking = null;

function askForKey() {
  asking ??= new Promise((resolve) => {
    const input = element("input", {
      type: "password",
      id: "key",
      autocomplete: "off",
      required: true,
      pattern: "[ -~]+",
    });
    const text = sessionStorage.apiKey ? "That key was refused. Try again." : "This service needs its key.";
    const form = element(
      "form",
      { method: "dialog" },
      element("label", {}, text, input),
      element("button", {}, "Continue"),
    );
    const dialog = element("dialog", {}, form);
    dialog.onclose = () => {
      sessionStorage.apiKey = input.value;
      dialog.remove();
      asking = null;
      resolve();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

function asForm(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    // The file's own name may hold a patient's, so it stays here.
    if (value instanceof Blob) form.append(name, value, name);
    else if (value != null) form.append(name, value);
  }
  return form;
}

// The response, whatever its status. With `fields` it is a multipart POST.
export async function send(path, { fields, signal, accept = "*/*" } = {}) {
  const request = fields ? { method: "POST", body: asForm(fields) } : {};
  for (;;) {
    const key = sessionStorage.apiKey ? { Authorization: `Bearer ${sessionStorage.apiKey}` } : {};
    const response = await fetch(path, { ...request, headers: { Accept: accept, ...key }, signal }).catch((error) => {
      throw new Error(error.name === "TimeoutError" ? "the service took too long" : "the service cannot be reached");
    });
    if (response.status !== 401) return response;
    await askForKey();
  }
}

// As `send`, but a full queue is waited for, and any other refusal is thrown.
export async function call(path, options) {
  for (let waits = 0; ; waits++) {
    const response = await send(path, options);
    if (response.ok) return response;
    const seconds = Number(response.headers.get("Retry-After"));
    if (response.status !== 503 || !seconds || waits === MOST_WAITS) {
      const { detail } = await response.json().catch(() => ({}));
      throw new Refusal(response.status, detail);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

export const callForJson = async (path, options) =>
  (await call(path, { accept: "application/json", ...options })).json();

export const modelRoute = (name, action) => `v1/models/${encodeURIComponent(name)}/${action}`;

export function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Blob([bytes]);
}
