// Exact quotations of evidence, each of which opens its place in the source.
import { useQuery } from "@tanstack/react-query";
import { Maximize2 } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { answer, api, type Api } from "../api/client";
import { Code } from "../code/Code";
import { capital, count, place } from "../ui/format";
import { Badge, Dialog } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { useRun } from "./useRun";

const QUOTED_LINES = 14;
const SURROUNDING_LINES = 60;

export function Citations({ citations }: { citations: Api["Citation"][] }) {
  const [opened, open] = useState<Api["Citation"]>();
  return (
    <>
      {citations.map((citation, index) => {
        const lines = citation.quote.replace(/\n$/, "").split("\n");
        return (
          <figure key={index} className="citation">
            <figcaption>
              <button type="button" aria-label={`Open ${place(citation)}`} onClick={() => open(citation)}>
                <Badge tone="info">{citation.evidence_id}</Badge>
                <span className="mono grow">
                  <Plain>{place(citation)}</Plain>
                </span>
                {lines.length > QUOTED_LINES && <small>{count(lines.length - QUOTED_LINES, "more line")}</small>}
                <Maximize2 />
              </button>
            </figcaption>
            <Code text={lines.slice(0, QUOTED_LINES).join("\n")} path={citation.path} firstLine={citation.start_line} />
          </figure>
        );
      })}
      {opened && <SourceDialog citation={opened} onClose={() => open(undefined)} />}
    </>
  );
}

/** Lines of a file in the run's snapshot. */
export function useSource(path: string, from: number, to: number) {
  const { run } = useRun();
  const query = { path, start_line: Math.max(1, from), end_line: to };
  return useQuery({
    queryKey: ["source", run.snapshot.sha256, query],
    queryFn: () => answer(api.GET("/api/tasks/{id}/source", { params: { path: { id: run.id }, query } })),
    staleTime: Infinity,
  });
}

function SourceDialog({ citation, onClose }: { citation: Api["Citation"]; onClose: () => void }) {
  const { run } = useRun();
  const { path, start_line, end_line, quote } = citation;
  const { data: file } = useSource(path, start_line - SURROUNDING_LINES, end_line + SURROUNDING_LINES);
  const evidence = run.context?.evidence.find(({ id, chunk }) => id === citation.evidence_id && chunk.path === path);
  // After a refresh the snapshot may hold a newer file than the one that was cited.
  const isSame = file && evidence && file.file_sha256 === evidence.chunk.file_sha256 && file.end_line >= end_line;
  const shown = isSame ? file : (evidence?.chunk ?? { text: quote, start_line });
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    requestAnimationFrame(() => box.current?.querySelector(".marked")?.scrollIntoView({ block: "center" }));
  }, [shown.text]);
  return (
    <Dialog title={<Plain>{place(citation)}</Plain>} onClose={onClose} wide>
      <div ref={box} className="scrolling" role="group" aria-label="Source" tabIndex={0}>
        <Code text={shown.text} path={path} firstLine={shown.start_line} marked={citation} />
      </div>
      {evidence && (
        <footer>
          <small className="grow">
            <strong>Why it was retrieved:</strong> <Words>{capital(evidence.reasons.join("; "))}</Words>
          </small>
        </footer>
      )}
    </Dialog>
  );
}
