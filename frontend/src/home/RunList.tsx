// Every run, with those that wait for the reviewer first. The filter, the search and the page are in the address.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Search, SearchX } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import { answer, api, type Api } from "../api/client";
import { StatusBadge, VERDICTS } from "../run/labels";
import { Button, Segments } from "../ui/controls";
import { number } from "../ui/format";
import { Empty, Loaded } from "../ui/states";
import { Plain } from "../ui/text";
import { Ago } from "../ui/time";
import { Welcome } from "./Welcome";

const PAGE = 25;
const FILTERS: [key: string, label: string, statuses: Api["RunSummary"]["status"][]][] = [
  ["", "All", []],
  ["review", "To review", ["waiting"]],
  ["running", "Running", ["running"]],
  ["stopped", "Stopped", ["paused", "failed"]],
  ["approved", "Approved", ["approved"]],
  ["closed", "Closed", ["rejected", "cancelled"]],
];

export function RunList() {
  const [address, setAddress] = useSearchParams();
  const [filter, , status] = FILTERS.find(([key]) => key === address.get("show")) ?? FILTERS[0]!;
  const q = address.get("q") ?? "";
  const offset = Number.parseInt(address.get("from") ?? "") || 0;
  const runs = useQuery({
    queryKey: ["runs", filter, q, offset],
    queryFn: () => answer(api.GET("/api/tasks", { params: { query: { status, q, offset, limit: PAGE } } })),
    placeholderData: keepPreviousData,
    refetchInterval: 2000,
  });
  function go(change: { show?: string; q?: string; from?: string }) {
    const next = Object.entries({ show: filter, q, ...change }).filter(([, value]) => value);
    setAddress(next, { replace: true });
  }

  if (runs.data?.total === 0 && !runs.isPlaceholderData && !filter && !q) return <Welcome />;
  return (
    <section className="stack">
      <h1>Runs</h1>
      <div className="row wrap">
        <label className="search grow">
          <Search />
          <input
            type="search"
            aria-label="Search runs"
            placeholder="Title, repository or id"
            value={q}
            onChange={(event) => go({ q: event.target.value })}
          />
        </label>
        <Segments
          label="Show"
          value={filter}
          options={FILTERS.map(([key, label]) => [key, label])}
          onChange={(show) => go({ show })}
        />
      </div>
      <div className="card">
        <Loaded query={runs}>
          {({ items, total, next_offset }) => (
            <>
              {items.length === 0 && <Empty icon={SearchX} title="No run matches" />}
              <ul className="list" aria-label="Runs">
                {items.map((run) => (
                  <RunRow key={run.id} run={run} />
                ))}
              </ul>
              {(total > PAGE || offset > 0) && (
                <footer className="row">
                  <span className="grow muted figure">
                    {number(Math.min(offset + 1, total))}–{number(Math.min(offset + PAGE, total))} of {number(total)}
                  </span>
                  <Button kind="small" disabled={!offset} onClick={() => go({ from: `${Math.max(0, offset - PAGE)}` })}>
                    Previous
                  </Button>
                  <Button kind="small" disabled={!next_offset} onClick={() => go({ from: `${next_offset}` })}>
                    Next
                  </Button>
                </footer>
              )}
            </>
          )}
        </Loaded>
      </div>
    </section>
  );
}

function RunRow({ run }: { run: Api["RunSummary"] }) {
  const detail = run.progress?.doing ?? (run.verdict && `Verdict: ${VERDICTS[run.verdict][0].toLowerCase()}`);
  return (
    <li className="row linked">
      <div className="grow">
        <Link href={`/runs/${run.id}`} className="title">
          <Plain>{run.title}</Plain>
        </Link>
        <div className="meta">
          <span>
            <Plain>{run.repository_name}</Plain>
          </span>
          <span className="mono">{run.id}</span>
          <Ago at={run.updated_at} />
          {detail && <span>{detail}</span>}
        </div>
      </div>
      <StatusBadge run={run} />
    </li>
  );
}
