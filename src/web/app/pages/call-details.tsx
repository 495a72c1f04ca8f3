// One call from history, with its log.

import { useState } from "preact/hooks";
import { api } from "../api";
import type { CallLink, Invocation } from "../api/types";
import { dateTime, duration } from "../lib/format";
import { BUSY_POLL_MS, POLL_MS, useLoad } from "../lib/hooks";
import { t } from "../text";
import { Dialog } from "../ui/dialog";
import { CallFailure, Loaded } from "../ui/feedback";
import { CallStatus, Facts, Output } from "../ui/values";

export interface CallAddress {
  name: string;
  id: string;
}

export const noLogs = (call: Invocation): string => (call.running ? t.request.noLogsYet : t.request.noLogs);

export function CallDetails({ onClose, ...first }: CallAddress & { onClose: () => void }) {
  const [followed, follow] = useState<CallAddress>();
  const { name, id } = followed ?? first;
  const link = ({ function: name, invocation_id: id }: CallLink) =>
    id ? (
      <button key={id} type="button" class="link" onClick={() => follow({ name, id })}>
        {name}
      </button>
    ) : (
      name
    );
  // Late output can still join a call that has ended.
  const load = useLoad(
    () => api.invocation(name, id),
    [name, id],
    (call) => (call?.running ? BUSY_POLL_MS : POLL_MS),
  );
  return (
    <Dialog wide title={t.history.callOf(name)} onClose={onClose}>
      <Loaded load={load}>
        {(call) => (
          <>
            <Facts
              facts={{
                [t.common.status]: <CallStatus call={call} />,
                [t.history.started]: dateTime(call.started_at),
                [t.history.duration]: duration(call.duration_ms) + (call.cold_start ? `, ${t.history.cold}` : ""),
                [t.history.source]: t.sources[call.source],
                ...(call.caller && { [t.history.caller]: link(call.caller) }),
                ...(call.callees && { [t.history.callees]: <span class="chips">{call.callees.map(link)}</span> }),
                [t.versions.version]: call.version,
              }}
            />
            <CallFailure call={call} />
            <h3>{t.request.logs}</h3>
            <Output text={call.logs ?? ""} growing={call.running} empty={noLogs(call)} />
            <code class="muted">X-Request-Id: {call.id}</code>
          </>
        )}
      </Loaded>
    </Dialog>
  );
}
