// One repository: a search of its code, its index and its environment.
import { useQuery } from "@tanstack/react-query";
import { Search, SearchCode, SearchX } from "lucide-react";
import { useState } from "react";
import { Link, useSearchParams } from "wouter";
import { answer, api, byId, type Api } from "../api/client";
import { Excerpt } from "../code/Excerpt";
import { Button, Form, Hash } from "../ui/controls";
import { count } from "../ui/format";
import { Empty, Failure, Loaded } from "../ui/states";
import { Banner, Card, Facts } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { Ago } from "../ui/time";
import { EnvironmentCard } from "./EnvironmentCard";
import { useIndexing, useReadiness, useRepository } from "./queries";

export function RepositoryPage({ id }: { id: string }) {
  const query = useRepository(id);
  const readiness = useReadiness(id);
  return (
    <Loaded query={query}>
      {(repository) => (
        <div className="stack">
          <title>{`${repository.name} · RepoPilot`}</title>
          <header className="row wrap">
            <div className="grow">
              <h1>
                <Plain>{repository.name}</Plain>
              </h1>
              <p className="muted mono">
                <Plain>{repository.path}</Plain>
              </p>
            </div>
            <Link href={`/new?repository=${id}`} className="button primary">
              Repair this repository
            </Link>
          </header>
          <div className="columns roomy">
            <CodeSearch id={id} />
            <div className="stack">
              <IndexCard repository={repository} />
              <EnvironmentCard repository={repository} readiness={readiness} />
            </div>
          </div>
        </div>
      )}
    </Loaded>
  );
}

function CodeSearch({ id }: { id: string }) {
  const [address, setAddress] = useSearchParams();
  const query = address.get("q") ?? "";
  const [typed, setTyped] = useState(query);
  const found = useQuery({
    queryKey: ["search", id, query],
    queryFn: () => answer(api.POST("/api/repositories/{id}/search", { ...byId(id), body: { query, k: 10 } })),
    enabled: query !== "",
    refetchOnWindowFocus: false,
  });
  return (
    <div className="stack">
      <Form className="row" onSubmit={() => (typed === query ? void found.refetch() : setAddress({ q: typed }))}>
        <label className="search grow">
          <Search />
          <input
            type="search"
            aria-label="Search the code"
            placeholder="A name, an error message, or what goes wrong"
            maxLength={2000}
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
            required
          />
        </label>
        <Button type="submit" busy={found.isFetching}>
          Search
        </Button>
      </Form>
      {query === "" ? (
        <Card title="Results" flush>
          <Empty icon={SearchCode} title="Search the code">
            <p>This is the search that finds a repair's evidence. Each result says why it was found.</p>
          </Empty>
        </Card>
      ) : (
        <Loaded query={found}>
          {({ results, degraded, mode }) => (
            <>
              {degraded && (
                <Banner tone="warn">
                  <Words>{degraded}</Words>
                </Banner>
              )}
              <Card title="Results" aside={<small>{mode} search</small>} flush>
                {results.length === 0 && <Empty icon={SearchX} title="Nothing matches" />}
                {results.map((hit, rank) => (
                  <Excerpt key={`${query}/${rank}`} chunk={hit} reasons={hit.reasons} open={rank < 3} />
                ))}
              </Card>
            </>
          )}
        </Loaded>
      )}
    </div>
  );
}

function IndexCard({ repository }: { repository: Api["RepositoryView"] }) {
  const indexing = useIndexing();
  const report = indexing.data;
  const again = (
    <Button kind="small" busy={indexing.isPending} onClick={() => indexing.mutate(repository.path)}>
      Index now
    </Button>
  );
  return (
    <Card title="Index" aside={again}>
      <Facts
        items={[
          ["Repository", <Hash value={repository.id} what="the repository's id" />],
          ["Indexed", repository.indexed_at ? <Ago at={repository.indexed_at} /> : "On demand"],
          ["Holds", report && `${count(report.chunks, "chunk")} of ${count(report.files, "file")}`],
          ["Skipped", report && count(report.skipped.length, "file")],
        ]}
      />
      <Failure error={indexing.error} />
    </Card>
  );
}
