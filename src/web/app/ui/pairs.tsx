// Editing names and values.

import type { Pair } from "../lib/pairs";
import { t } from "../text";
import { Button } from "./button";
import { VERBATIM } from "./fields";

/** There is always a blank row at the end to type the next one into. */
export function Pairs({
  pairs,
  masked,
  multiline,
  onValue,
}: {
  pairs: Pair[];
  masked?: boolean;
  /** Whether a value may have line breaks, as a pasted key does. If not, Enter submits the form. */
  multiline?: boolean;
  onValue: (pairs: Pair[]) => void;
}) {
  const rows: Pair[] = [...pairs, ["", ""]];
  const change = (index: number, pair: Pair): void =>
    onValue(index < pairs.length ? pairs.with(index, pair) : [...pairs, pair]);
  const valueProps = (index: number, [name, value]: Pair) => ({
    ...VERBATIM,
    class: masked && value ? "masked" : undefined,
    "aria-label": t.common.value,
    placeholder: t.common.value,
    value,
    onInput: (event: { currentTarget: { value: string } }) => change(index, [name, event.currentTarget.value]),
  });
  return (
    <div class="pairs">
      {rows.map(([name, value], index) => (
        <div key={index}>
          <input
            {...VERBATIM}
            aria-label={t.common.name}
            placeholder={t.common.name}
            value={name}
            onInput={(event) => change(index, [event.currentTarget.value, value])}
          />
          {multiline ? (
            <textarea rows={1} {...valueProps(index, [name, value])} />
          ) : (
            <input {...valueProps(index, [name, value])} />
          )}
          {index < pairs.length && (
            <Button
              kind="quiet"
              icon="close"
              label={t.common.removeRow}
              onClick={() => onValue(pairs.toSpliced(index, 1))}
            />
          )}
        </div>
      ))}
    </div>
  );
}
