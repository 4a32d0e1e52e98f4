// Whether the server can be reached, and whether it knows this browser.
import { useSyncExternalStore } from "react";

type Connection = "online" | "offline" | "locked";

const RETRY_MS = 1000;
const listeners = new Set<() => void>();
let connection: Connection = "online";

export function setConnection(next: Connection) {
  if (next === connection) return;
  if (connection === "online") setTimeout(() => void probe(), RETRY_MS);
  connection = next;
  for (const listener of listeners) listener();
}

export const useConnection = () => useSyncExternalStore(subscribe, () => connection);

export const onReconnect = (listener: () => void) => subscribe(() => connection === "online" && listener());

/** Asks the server how things stand, after a stream broke without saying why. */
export async function checkConnection() {
  const response = await fetch("/api/tasks?limit=1").catch(() => null);
  setConnection(response?.ok ? "online" : response?.status === 401 ? "locked" : "offline");
}

async function probe() {
  await checkConnection();
  if (connection !== "online") setTimeout(() => void probe(), RETRY_MS);
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}
