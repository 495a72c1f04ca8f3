// A table that turns into a list of cards on a narrow screen.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { t } from "../text";
import { Button } from "./button";

const PAGE = 50;

interface Column<T> {
  title: string;
  /** `actions` has a heading only for screen readers. A `name` wraps, and `long` text is clipped. */
  kind?: "name" | "number" | "actions" | "long";
  cell: (row: T) => ComponentChildren;
}

/** A click anywhere in a row follows its link or button of class `row-link`. */
export function Table<T>({ rows, id, columns }: { rows: T[]; id: (row: T) => string; columns: (Column<T> | false)[] }) {
  const [shown, setShown] = useState(PAGE);
  const present = columns.filter((column) => column !== false);
  return (
    <div class="card table">
      <table>
        <thead>
          <tr>
            {present.map(({ title, kind }) => (
              <th key={title} class={kind}>
                <span>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row) => (
            <tr key={id(row)}>
              {present.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  <div>{cell(row)}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <footer>
          <Button kind="quiet" onClick={() => setShown(shown + PAGE)}>
            {t.common.showMore}
          </Button>
        </footer>
      )}
    </div>
  );
}
