// Two bar charts over the same time: calls with their errors, and latency.

import type { Invocation } from "../../api/types";
import { axisTime, duration, number } from "../../lib/format";
import { t } from "../../text";
import { BarChart } from "../../ui/bar-chart";
import { type Slice, summarize } from "./statistics";

const DAY = 86_400_000;

export function Charts({ calls, slices }: { calls: Invocation[]; slices: Slice[] }) {
  const withDate = (slices.at(-1)?.start ?? 0) - (slices[0]?.start ?? 0) > DAY;
  const shared = { total: summarize(calls), slices, showTime: (start: number) => axisTime(start, withDate) };
  return (
    <div class="charts">
      <BarChart
        {...shared}
        show={number}
        series={[
          { key: "calls", title: t.history.calls },
          { key: "errors", title: t.history.errors },
        ]}
      />
      <BarChart
        {...shared}
        show={duration}
        series={[
          { key: "p95", title: t.history.p95 },
          { key: "median", title: t.history.median },
        ]}
      />
    </div>
  );
}
