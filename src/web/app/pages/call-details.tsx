// One call from history, with its log.

import { api } from "../api";
import { dateTime, duration } from "../lib/format";
import { useLoad } from "../lib/hooks";
import { t } from "../text";
import { Dialog } from "../ui/dialog";
import { Loaded, Notice } from "../ui/feedback";
import { Facts, HttpStatus, Output } from "../ui/values";

export interface CallAddress {
  name: string;
  id: string;
}

export function CallDetails({ name, id, onClose }: CallAddress & { onClose: () => void }) {
  const load = useLoad(() => api.invocation(name, id), [name, id]);
  return (
    <Dialog wide title={t.history.callOf(name)} onClose={onClose}>
      <Loaded load={load}>
        {(call) => (
          <>
            <Facts
              facts={{
                [t.common.status]: <HttpStatus status={call.status} failed={call.failed} />,
                [t.history.started]: dateTime(call.started_at),
                [t.history.duration]: duration(call.duration_ms) + (call.cold_start ? `, ${t.history.cold}` : ""),
                [t.history.source]: t.sources[call.source],
                [t.versions.version]: call.version,
              }}
            />
            {call.error && <Notice tone="bad">{call.error}</Notice>}
            <h3>{t.request.logs}</h3>
            <Output text={call.logs ?? ""} empty={t.request.noLogs} />
            <code class="muted">X-Request-Id: {call.id}</code>
          </>
        )}
      </Loaded>
    </Dialog>
  );
}
