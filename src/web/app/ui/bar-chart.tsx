// Bars over time, under their totals.

interface Series<Key> {
  key: Key;
  title: string;
}

interface ChartProps<Key extends string> {
  total: Record<Key, number>;
  slices: (Record<Key, number> & { start: number })[];
  /** Each is never more than the one before, and is drawn over it. */
  series: Series<Key>[];
  show: (value: number) => string;
  showTime: (start: number) => string;
}

export function BarChart<Key extends string>({ total, slices, series, show, showTime }: ChartProps<Key>) {
  const highest = (slice: Record<Key, number>): number => Math.max(...series.map(({ key }) => slice[key]));
  const top = roundUp(Math.max(...slices.map(highest)));
  const starts = slices.map(({ start }) => start);
  const describe = (summary: Record<Key, number>): string =>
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
            data-tip={highest(slice) > 0 ? `${showTime(slice.start)}\n${describe(slice)}` : undefined}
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
          <span key={index}>{showTime(starts.at(index) ?? 0)}</span>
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
