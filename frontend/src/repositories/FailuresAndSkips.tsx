// Which tests failed when an environment was made, and why others were skipped.
import type { Api } from "../api/client";
import { count } from "../ui/format";
import { Plain } from "../ui/text";

type Props = Pick<Api["EnvironmentDescription"], "tests" | "sample">;

export function FailuresAndSkips({ tests, sample }: Props) {
  if (!tests || !sample) return null;
  const failures = Object.entries(sample.failures);
  const skips = Object.entries(sample.skips);
  const unnamed = tests.failed - failures.length;
  return (
    <>
      {failures.length > 0 && (
        <details>
          <summary>The tests that failed</summary>
          <ul className="explained">
            {failures.map(([test, error]) => (
              <li key={test}>
                <p className="mono">
                  <Plain>{test}</Plain>
                </p>
                <small>
                  <Plain>{error}</Plain>
                </small>
              </li>
            ))}
            {unnamed > 0 && <li className="muted">and {unnamed} more</li>}
          </ul>
        </details>
      )}
      {skips.length > 0 && (
        <details>
          <summary>Why tests were skipped</summary>
          <ul className="explained">
            {skips.map(([reason, skipped]) => (
              <li key={reason}>
                <p>
                  <Plain>{reason}</Plain>
                </p>
                <small>{count(skipped, "test")}</small>
              </li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}
