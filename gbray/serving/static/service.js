// What both pages share: calls to the service, the dialog that asks for its key, and elements made of plain text.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

let asking = null;

function askForKey() {
  asking ??= new Promise((resolve) => {
    const input = element("input", { type: "password", id: "key", autocomplete: "off", required: true, pattern: "[ -~]+" });
    const text = sessionStorage.apiKey ? "That key was refused. Try again." : "This service needs its key.";
    const form = element("form", { method: "dialog" }, element("label", {}, text, input), element("button", {}, "Continue"));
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

// With `fields` it is a multipart POST. A full queue is waited for, and any other refusal is thrown as its cause.
export async function call(path, fields, signal) {
  const body = fields && new FormData();
  for (const [name, value] of Object.entries(fields ?? {})) if (value != null) body.append(name, value);
  for (let waits = 0; ; ) {
    const headers = sessionStorage.apiKey ? { Authorization: `Bearer ${sessionStorage.apiKey}` } : {};
    const response = await fetch(path, { method: body ? "POST" : "GET", body, headers, signal });
    if (response.ok) return response;
    if (response.status === 401) await askForKey();
    else if (response.status === 503 && waits++ < 3)
      await new Promise((resolve) => setTimeout(resolve, 1000 * (response.headers.get("Retry-After") ?? 2)));
    else throw new Error((await response.json().catch(() => ({}))).detail ?? `the service answered ${response.status}`);
  }
}
