// Two bar charts over the same time: calls with their errors, and latency.

import type { Invocation } from "../../api/types";
import { axisTime, duration, number } from "../../lib/format";
import { t } from "../../text";
import { type Slice, type Summary, summarize } from "./statistics";

const DAY = 86_400_000;

interface Series {
  key: keyof Summary;
  title: string;
}

export function Charts({ calls, slices }: { calls: Invocation[]; slices: Slice[] }) {
  const shared = { total: summarize(calls), slices };
  return (
    <div class="charts">
      <Chart
        {...shared}
        show={number}
        whole={{ key: "calls", title: t.history.calls }}
        part={{ key: "errors", title: t.history.errors }}
      />
      <Chart
        {...shared}
        show={duration}
        whole={{ key: "p95", title: t.history.p95 }}
        part={{ key: "median", title: t.history.median }}
      />
    </div>
  );
}

interface ChartProps {
  total: Summary;
  slices: Slice[];
  /** `part` is never more than `whole`, and is drawn over it. */
  whole: Series;
  part: Series;
  show: (value: number) => string;
}

function Chart({ total, slices, whole, part, show }: ChartProps) {
  const series = [whole, part];
  const top = roundUp(Math.max(...slices.map((slice) => slice[whole.key])));
  const starts = slices.map(({ start }) => start);
  const withDate = Math.max(...starts) - Math.min(...starts) > DAY;
  const describe = (summary: Summary): string =>
    series.map(({ key, title }) => `${title}: ${show(summary[key])}`).join("\n");
  return (
    <figure class="card chart">
      <figcaption>
        {series.map(({ key, title }) => (
          <p key={key} class={key}>
            <span>{title}</span>
            <b>{show(total[key])}</b>
          </p>
        ))}
      </figcaption>
      <div class="scale" aria-hidden="true">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{show(value)}</span>
        ))}
      </div>
      <div class="bars" role="img" aria-label={describe(total)}>
        {slices.map((slice) => (
          <div
            key={slice.start}
            data-tip={slice.calls > 0 ? `${axisTime(slice.start, withDate)}\n${describe(slice)}` : undefined}
          >
            {series.map(
              ({ key }) =>
                slice[key] > 0 && <i key={key} class={key} style={{ height: `${(slice[key] / top) * 100}%` }} />,
            )}
          </div>
        ))}
      </div>
      <div class="axis" aria-hidden="true">
        {[0, Math.floor(starts.length / 2), -1].map((index) => (
          <span key={index}>{axisTime(starts.at(index) ?? 0, withDate)}</span>
        ))}
      </div>
    </figure>
  );
}

/** To a round number whose half is whole. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
