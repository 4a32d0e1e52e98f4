// The fields that steer a repair, at its start and in a revision.
import type { UseQueryResult } from "@tanstack/react-query";
import { CloudUpload, ShieldCheck } from "lucide-react";
import { useEffect, useState } from "react";
import type { Api } from "../api/client";
import { useReadiness } from "../repositories/queries";
import { modelName } from "../run/labels";
import { Checkbox, Field } from "../ui/controls";
import { Loaded } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { BLANK, type Draft } from "./steering";

export function useDraft(initial: Draft = BLANK) {
  const [draft, setDraft] = useState(initial);
  const bind = <Name extends keyof Draft>(name: Name) => ({
    value: draft[name],
    onChange: (value: string | boolean) => setDraft((old) => ({ ...old, [name]: value })),
  });
  return { draft, bind };
}

type Props = ReturnType<typeof useDraft>;

/** What a repair would use with the draft's model, asked once the typing stops. Until then it is not `current`. */
export function useDraftReadiness(repository: string | undefined, { provider, model: typed }: Draft) {
  const [model, setModel] = useState(typed);
  useEffect(() => {
    const timer = setTimeout(() => setModel(typed), 400);
    return () => clearTimeout(timer);
  }, [typed]);
  const readiness = useReadiness(repository, provider || undefined, model.trim() || undefined);
  return { readiness, current: model === typed && readiness.isSuccess };
}

export function ScopeField({ bind }: Props) {
  const hint = "The only files that the patch may touch, one on each line.";
  return <Field label="Scope" hint={hint} placeholder="src/package/module.py" rows={2} code {...bind("files")} />;
}

export function FailingField({ bind }: Props) {
  return (
    <Field
      label="Failing tests"
      hint="Existing tests that must turn green, one on each line."
      placeholder="tests/test_module.py::test_name"
      rows={2}
      code
      {...bind("failing")}
    />
  );
}

export function ReproductionFields({ draft, bind }: Props) {
  return (
    <>
      {!draft.no_test && (
        <>
          <Field
            label="Reproduction"
            hint="A pytest file that fails before the fix and passes after it."
            rows={9}
            code
            fromFile
            {...bind("test")}
          />
          <Field label="Keep it in the patch as" placeholder="tests/test_regression.py" code {...bind("keep_test")} />
        </>
      )}
      <Checkbox checked={draft.no_test} onChange={bind("no_test").onChange}>
        Use no reproduction
      </Checkbox>
    </>
  );
}

export function SuiteFields({ bind }: Props) {
  return (
    <>
      <div className="halves">
        <Field label="Run only" hint="Files or tests, to narrow the suite." rows={2} code {...bind("only")} />
        <Field
          label="Meant to change"
          hint="Tests that count as no regression."
          rows={2}
          code
          {...bind("expect_change")}
        />
      </div>
      <div className="halves">
        <Field label="Time budget in seconds" type="number" min={1} {...bind("test_budget")} />
      </div>
    </>
  );
}

export function ModelFields({ bind, unchosen }: Props & { unchosen: string }) {
  const providers: [Draft["provider"], string][] = [
    ["", unchosen],
    ["ollama", "Ollama"],
    ["embedded", "Embedded"],
    ["openai", "OpenAI-compatible"],
    ["anthropic", "Anthropic"],
    ["gemini", "Gemini"],
    ["none", "None: I give the diff"],
  ];
  return (
    <div className="halves">
      <Field label="Provider" options={providers} {...bind("provider")} />
      <Field label="Model" placeholder={unchosen} code {...bind("model")} />
    </div>
  );
}

/** Whether code will leave the machine, said before anything is sent. */
export function Destination({ readiness }: { readiness: UseQueryResult<Api["Readiness"]> }) {
  return (
    <Loaded query={readiness}>
      {({ model }) =>
        model.hosted ? (
          <Banner tone="warn" icon={CloudUpload} title="Code will leave this machine" role="status">
            The issue and pieces of the source are sent to {modelName(model)}
            {model.base_url && ` at ${model.base_url}`}.
          </Banner>
        ) : (
          <Banner tone="good" icon={ShieldCheck} title="Your code stays on this machine" role="status">
            {model.provider === "none" ? "No model is used: you give the diff." : `The model is ${modelName(model)}.`}
          </Banner>
        )
      }
    </Loaded>
  );
}
