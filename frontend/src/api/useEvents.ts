import { useEffect, useEffectEvent, useSyncExternalStore } from "react";
import { checkConnection, useConnection } from "./connection";

/** Hears a stream of server-sent events while `url` is given. Each connection starts with the current state. */
export function useEvents<Message>(url: string | null, onMessage: (message: Message) => void) {
  const heard = useEffectEvent(onMessage);
  const online = useConnection() === "online";
  // A browser opens six connections to a server at most, so tabs in the background give theirs up.
  const visible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  useEffect(() => {
    if (!url || !online || !visible) return;
    const source = new EventSource(url);
    source.onmessage = (event: MessageEvent<string>) => heard(JSON.parse(event.data) as Message);
    source.onerror = () => void checkConnection();
    return () => source.close();
  }, [url, online, visible]);
}

function onVisibilityChange(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
