// What has been typed and not yet sent. It outlives a closed dialog, another page and a reload.
import { useSyncExternalStore } from "react";

type Edits = Record<string, unknown>;

const NOTHING: Edits = {};
const drafts = new Map<string, Edits>();
const unsaved = new Set<string>();
const listeners = new Set<() => void>();

const storageKey = (key: string) => `draft/1/${key}`;

function read(key: string) {
  if (!drafts.has(key)) drafts.set(key, JSON.parse(localStorage.getItem(storageKey(key)) ?? "null") ?? NOTHING);
  return drafts.get(key)!;
}

function write(key: string, edits: Edits) {
  drafts.set(key, edits);
  unsaved.delete(key);
  localStorage.removeItem(storageKey(key));
  try {
    if (Object.keys(edits).length) localStorage.setItem(storageKey(key), JSON.stringify(edits));
  } catch {
    unsaved.add(key);
  }
  for (const listener of listeners) listener();
}

// A draft that is too large for the browser's storage lives only in this tab.
addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());

/** Fills in fields of a form that need not be in view. */
export const prefill = (key: string, values: Edits) => write(key, { ...read(key), ...values });

export type DraftForm<Values extends object> = ReturnType<typeof useDraft<Values>>;

/** `shown` with the user's edits over it. Only edits are kept, so an untouched field follows the server. */
export function useDraft<Values extends object>(key: string, shown: Values) {
  type Name = keyof Values & string;
  const edits = useSyncExternalStore(subscribe, () => read(key));
  const draft: Values = { ...shown, ...edits };
  const isEdited = (name: Name) => JSON.stringify(draft[name]) !== JSON.stringify(shown[name]);
  /** These fields, or with none named the whole draft. */
  function discard(...names: Name[]) {
    const kept = Object.entries(read(key)).filter(([name]) => names.length > 0 && !names.includes(name as Name));
    write(key, Object.fromEntries(kept));
  }
  const bind = <Field extends Name>(name: Field) => ({
    value: draft[name],
    onChange: (value: Values[Field] | string) =>
      value === shown[name] ? discard(name) : prefill(key, { [name]: value }),
  });
  return { draft, bind, isEdited, discard };
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}
