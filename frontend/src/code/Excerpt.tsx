// A retrieved piece of source, with why it was retrieved.
import { useState, type ReactNode } from "react";
import type { Api } from "../api/client";
import { capital, place } from "../ui/format";
import { Plain, Words } from "../ui/text";
import { Code } from "./Code";

interface Props {
  chunk: Api["Chunk"];
  reasons: string[];
  open?: boolean;
  before?: ReactNode;
  after?: ReactNode;
}

export function Excerpt({ chunk, reasons, open: opensAtFirst = false, before, after }: Props) {
  const [open, setOpen] = useState(opensAtFirst);
  return (
    <details className="file excerpt" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {before}
        <span className="grow">
          <span className="mono path">
            <Plain>{place(chunk)}</Plain>
          </span>{" "}
          <span className="mono muted">
            <Plain>{chunk.symbol}</Plain>
          </span>
          <small>
            <Words>{capital(reasons.join("; "))}</Words>
          </small>
        </span>
        {after}
      </summary>
      {open && <Code text={chunk.text} path={chunk.path} firstLine={chunk.start_line} />}
    </details>
  );
}
