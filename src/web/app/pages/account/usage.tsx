// A month's usage: by day as charts, and by function. Days and months are those of UTC, as on a bill.

import { useState } from "preact/hooks";
import { api } from "../../api";
import type { UsageAmounts, UsageReport } from "../../api/types";
import { number, size, utcDate } from "../../lib/format";
import { POLL_MS, useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { BarChart } from "../../ui/bar-chart";
import { Empty, Loaded } from "../../ui/feedback";
import { Table } from "../../ui/table";

const DAY = 86_400_000;
/** As many as the server keeps, with the one under way. */
const MONTHS = 14;

/** The start of the month that was this many months ago. */
const monthStart = (ago: number): number => Date.UTC(new Date().getUTCFullYear(), new Date().getUTCMonth() - ago);

export function Usage() {
  const [ago, setAgo] = useState(0);
  const read = (by: "day" | "function") => api.usage(monthStart(ago), monthStart(ago - 1), by);
  const load = useLoad(
    () => Promise.all([read("day"), read("function")]),
    [ago],
    () => POLL_MS,
  );
  return (
    <div class="stack">
      <header class="toolbar">
        <select aria-label={t.usage.month} value={ago} onChange={(event) => setAgo(Number(event.currentTarget.value))}>
          {Array.from({ length: MONTHS }, (_, each) => (
            <option key={monthStart(each)} value={each}>
              {utcDate(monthStart(each), { month: "long", year: "numeric" })}
            </option>
          ))}
        </select>
        <p class="muted">{t.usage.inUtc}</p>
      </header>
      <Loaded load={load}>
        {([days, functions]) =>
          functions.rows.length === 0 ? (
            <Empty icon="chart" title={t.usage.none} text={t.usage.noneText} />
          ) : (
            <>
              <Days report={days} />
              <Functions report={functions} />
            </>
          )
        }
      </Loaded>
    </div>
  );
}

function Days({ report: { from, to, total, rows } }: { report: UsageReport }) {
  const slices = Array.from({ length: (Date.parse(to) - Date.parse(from)) / DAY }, (_, day) => {
    const start = Date.parse(from) + day * DAY;
    const { calls = 0, failures = 0, gb_seconds = 0 } = rows.find((row) => Date.parse(row.start ?? "") === start) ?? {};
    return { start, calls, failures, gb_seconds };
  });
  const shared = { total, slices, showTime: (start: number) => utcDate(start, { month: "short", day: "numeric" }) };
  const series = <Key extends keyof UsageAmounts>(...keys: Key[]) =>
    keys.map((key) => ({ key, title: t.usage.amounts[key] }));
  return (
    <div class="charts">
      <BarChart {...shared} show={number} series={series("calls", "failures")} />
      <BarChart {...shared} show={(value) => number(value, 2)} series={series("gb_seconds")} />
    </div>
  );
}

function Functions({ report: { rows } }: { report: UsageReport }) {
  const column = (key: keyof UsageAmounts) => ({
    title: t.usage.amounts[key],
    kind: "number" as const,
    cell: (row: UsageAmounts) => (key === "bytes_sent" ? size(row[key]) : number(row[key], 2)),
  });
  return (
    <Table
      rows={rows}
      id={(row) => row.function ?? ""}
      columns={[
        { title: t.common.function, cell: (row) => row.function },
        ...(Object.keys(t.usage.amounts) as (keyof UsageAmounts)[]).map(column),
      ]}
    />
  );
}
