// The commit with which the target stopped passing.
import type { Api } from "../api/client";
import { Log } from "../code/Code";
import { count } from "../ui/format";
import { Card, Facts, Warnings } from "../ui/surfaces";
import { Plain } from "../ui/text";

const named = ({ commit, subject }: Api["HistoryStep"]) =>
  commit ? `${commit.slice(0, 8)} ${subject}` : "The uncommitted edits";

export function Regression({ regression }: { regression: Api["Regression"] }) {
  const { good, first_bad, diff, also_possible, tested } = regression;
  return (
    <Card title="Where it broke" aside={<small>{count(tested, "commit")} tested</small>}>
      <Facts
        items={[
          ["Passes on", <Plain>{good}</Plain>],
          ["Broke with", <Plain>{named(first_bad)}</Plain>],
          ["Committed", first_bad.date],
        ]}
      />
      <Warnings items={also_possible.map((step) => `Not tested, and so also possible: ${named(step)}`)} />
      {diff && <Log label="What it changed" text={diff} />}
    </Card>
  );
}
