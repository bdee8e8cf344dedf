// Elements made of plain text, never of markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, text);

// A screen reader announces every change of a status, so the same text is not set again.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

const contents = new WeakMap();

// The children are built again only when `content` changes, so that they keep the focus and an open menu stays open.
export function refill(parent, content, build) {
  const signature = JSON.stringify(content ?? null);
  if (contents.get(parent) === signature) return;
  contents.set(parent, signature);
  parent.replaceChildren(...build(content));
}

// `choices` holds pairs of a value and its text.
export function offer(select, choices, chosen) {
  refill(select, choices, () => choices.map(([value, text]) => new Option(text, value)));
  if (select.value !== chosen) select.value = chosen;
}
