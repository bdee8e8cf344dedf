// Answers are kept under all that was asked, so a late one can never show beside another image, frame or model.
import { update } from "./state.js";

const caches = [];

export class Cache {
  entries = new Map();

  constructor(size) {
    this.size = size;
    caches.push(this);
  }

  // An object that gets a `value` or an `error` once `ask`, which is given an abort signal, has ended.
  get(parts, ask) {
    const key = JSON.stringify(parts);
    const entry = this.entries.get(key) ?? start(ask);
    entry.isWanted = true;
    // A map keeps the order of insertion, so its first entry is the one that was used longest ago.
    this.entries.delete(key);
    this.entries.set(key, entry);
    if (this.entries.size > this.size) this.entries.delete(this.entries.keys().next().value);
    return entry;
  }
}

function start(ask) {
  const entry = { request: new AbortController() };
  ask(entry.request.signal)
    .then((value) => (entry.value = value))
    .catch((error) => (entry.error = error))
    .finally(() => update());
  return entry;
}

function dropWhere(isDropped) {
  for (const { entries } of caches) {
    for (const [key, entry] of entries) {
      if (!isDropped(entry)) continue;
      entry.request.abort();
      entries.delete(key);
    }
  }
}

// Ends the requests that nothing has asked for since the last call, which frees the service of them too.
export function dropUnwanted() {
  dropWhere((entry) => !entry.isWanted && !entry.value);
  for (const { entries } of caches) entries.forEach((entry) => (entry.isWanted = false));
}

export function forgetFailures() {
  dropWhere((entry) => entry.error);
}
