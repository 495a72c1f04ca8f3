// The URLs that reach a function, each with its switch.

import { api } from "../../api";
import type { Trigger } from "../../api/types";
import { useAction } from "../../lib/hooks";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { Failure } from "../../ui/feedback";
import { Badge } from "../../ui/values";

export function HttpTriggers({ triggers, reload }: { triggers: Trigger[]; reload: () => Promise<void> }) {
  const action = useAction();
  if (triggers.length === 0) return null;
  return (
    <div class="field">
      <span class="label">{t.triggers.title}</span>
      <ul class="card items">
        {triggers.map(({ name, url, enabled }) => (
          <li key={name}>
            <code>{url ?? name}</code>
            {!enabled && <Badge tone="warn">{t.triggers.disabled}</Badge>}
            <Button
              kind="quiet"
              disabled={action.busy}
              onClick={() => action.run(() => api.enableTrigger(name, !enabled).then(reload))}
            >
              {enabled ? t.triggers.disable : t.triggers.enable}
            </Button>
          </li>
        ))}
      </ul>
      <small>{t.triggers.hint}</small>
      <Failure error={action.error} />
    </div>
  );
}
