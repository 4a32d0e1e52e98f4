// Editing the patched files as text. The server derives the diff, so no line can be lost between the two.
import { useQuery } from "@tanstack/react-query";
import { FileX } from "lucide-react";
import { lazy, Suspense, useState } from "react";
import { answer, api, byId, type Api } from "../api/client";
import { Diff } from "../code/Diff";
import type { RevisionDraft } from "../repair/steering";
import { Checkbox, Segments } from "../ui/controls";
import type { DraftForm } from "../ui/drafts";
import { Empty, Loaded, Skeleton } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { Plain } from "../ui/text";
import { latestAttempt, type Run } from "./steps";

const Editor = lazy(() => import("../code/Editor"));

interface Props {
  run: Run;
  form: DraftForm<RevisionDraft>;
}

export function FileEditor({ run, form }: Props) {
  const files = useQuery({
    queryKey: ["files", run.id, run.state],
    queryFn: () => answer(api.GET("/api/tasks/{id}/files", byId(run.id))),
    staleTime: Infinity,
  });
  return <Loaded query={files}>{(all) => <Files run={run} form={form} files={all} />}</Loaded>;
}

function Files({ run, form: { draft, bind }, files }: Props & { files: Api["EditableFile"][] }) {
  const { edits, editsOf } = draft;
  const paths = [...new Set([...files.map(({ path }) => path), ...Object.keys(edits)])];
  const [chosen, choose] = useState<string>();
  const [previewing, setPreviewing] = useState(false);
  const path = paths.find((it) => it === chosen) ?? paths[0];
  if (!path) return <Empty icon={FileX} title="No file is in scope yet: paste a diff, or name a scope" />;

  const file = files.find((it) => it.path === path);
  const base = `${run.snapshot.sha256}/${(latestAttempt(run)?.diff ?? run.proposed_diff)?.sha256}`;
  function edit(text: string) {
    const next = Object.entries({ ...edits, [path!]: text }).filter(
      ([name]) => name !== path || text !== (file?.text ?? ""),
    );
    bind("edits").onChange(Object.fromEntries(next));
    bind("editsOf").onChange(next.length ? editsOf || base : "");
  }
  return (
    <>
      {editsOf && editsOf !== base && (
        <Banner tone="warn">
          The run's patch or snapshot has changed since you began. Your text replaces the whole file, so read the diff.
        </Banner>
      )}
      <div className="row wrap spread paths">
        <Segments label="File" value={path} options={paths.map((it) => [it, <Plain>{it}</Plain>])} onChange={choose} />
        <Checkbox checked={previewing} onChange={setPreviewing}>
          Show the diff
        </Checkbox>
      </div>
      {previewing ? (
        <Preview run={run} edits={edits} />
      ) : (
        <Suspense fallback={<Skeleton />}>
          <Editor path={path} value={edits[path] ?? file?.text ?? ""} line={file?.first_change ?? 1} onChange={edit} />
          <small>
            {file?.text === null && "This file does not exist yet: what you type creates it. "}
            Tab indents. After Ctrl+M it moves the focus instead.
          </small>
        </Suspense>
      )}
    </>
  );
}

function Preview({ run, edits }: { run: Run; edits: RevisionDraft["edits"] }) {
  const diff = useQuery({
    queryKey: ["files", run.id, run.state, edits],
    queryFn: () => answer(api.POST("/api/tasks/{id}/diff", { ...byId(run.id), body: { edits } })),
    gcTime: 0,
  });
  return (
    <Loaded query={diff}>
      {(shown) => (
        <div className="card">
          <Diff diff={shown} />
        </div>
      )}
    </Loaded>
  );
}
