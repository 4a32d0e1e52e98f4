// Times that keep themselves up to date.
import { useEffect, useState } from "react";
import { ago, duration } from "./format";

function useSecondsSince(moment: string, everyMs: number) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Math.max(0, Math.floor((now - Date.parse(moment)) / 1000));
}

export function Ago({ at }: { at: string }) {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {ago(useSecondsSince(at, 30_000))}
    </time>
  );
}

export function Elapsed({ since }: { since: string }) {
  return <span className="figure">{duration(useSecondsSince(since, 1000))}</span>;
}
