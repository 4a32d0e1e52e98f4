import { useState } from "react";

/** One of `choices`, remembered by this browser. The first is the default. */
export function usePreference<const Choice extends string>(name: string, choices: readonly [Choice, ...Choice[]]) {
  const [value, setValue] = useState(() => choices.find((it) => it === localStorage.getItem(name)) ?? choices[0]);
  function choose(choice: Choice) {
    localStorage.setItem(name, choice);
    setValue(choice);
  }
  return [value, choose] as const;
}
