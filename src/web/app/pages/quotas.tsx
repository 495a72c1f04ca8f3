// How much of each quota is used.

import type { Quotas } from "../api/types";
import { number, size } from "../lib/format";
import { t } from "../text";

const SUFFIXES: Record<string, number> = {
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/** A count, or a Kubernetes quantity such as `500m` or `6Gi`. */
const amount = (quantity: number | string): number =>
  Number.parseFloat(`${quantity}`) * (SUFFIXES[`${quantity}`.replace(/^[\d.]+/, "")] ?? 1);

export function QuotaMeters({ quotas }: { quotas: Quotas }) {
  const meters = Object.entries(t.quotas.names).flatMap(([resource, title]) => {
    const quota = quotas[resource];
    return quota ? { resource, title, used: amount(quota.used), limit: amount(quota.limit) } : [];
  });
  return (
    <section class="stack">
      <h2>{t.quotas.title}</h2>
      <div class="card quotas">
        {meters.map(({ resource, title, used, limit }) => {
          const show = (value: number): string => (/(memory|bytes)$/.test(resource) ? size(value) : number(value, 2));
          return (
            <label key={resource}>
              <span>{title}</span>
              <span class="muted">{t.common.partOf(show(used), show(limit))}</span>
              <meter value={used} max={limit} low={limit * 0.8} high={limit * 0.99} optimum={0} />
            </label>
          );
        })}
      </div>
    </section>
  );
}
