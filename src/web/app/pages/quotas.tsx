// How much of each quota is used.

import type { Quotas } from "../api/types";
import { quantity, quotaAmount } from "../lib/format";
import { t } from "../text";

export function QuotaMeters({ quotas }: { quotas: Quotas }) {
  const meters = Object.entries(t.quotas.names).flatMap(([resource, title]) => {
    const quota = quotas[resource];
    return quota ? { resource, title, used: quantity(quota.used), limit: quantity(quota.limit) } : [];
  });
  return (
    <section class="stack">
      <h2>{t.quotas.title}</h2>
      <div class="card quotas">
        {meters.map(({ resource, title, used, limit }) => (
          <label key={resource}>
            <span>{title}</span>
            <span class="muted">{t.common.partOf(quotaAmount(resource, used), quotaAmount(resource, limit))}</span>
            <meter value={used} max={limit} low={limit * 0.8} high={limit * 0.99} optimum={0} />
          </label>
        ))}
      </div>
    </section>
  );
}
