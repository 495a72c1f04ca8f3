// What a function's workers printed outside its calls.

import { api } from "../../api";
import { dateTime } from "../../lib/format";
import { useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { Empty, Loaded, Notice } from "../../ui/feedback";
import { Output } from "../../ui/values";

export function WorkerOutput({ name, refreshMs }: { name: string; refreshMs: number }) {
  const load = useLoad(
    () => api.workerOutput(name),
    [name],
    () => refreshMs,
  );
  return (
    <Loaded load={load}>
      {(entries) =>
        entries.length === 0 ? (
          <Empty icon="file" title={t.history.noOutput} text={t.history.outputText} />
        ) : (
          <>
            <p class="muted">{t.history.outputText}</p>
            {entries.map(({ id, started_at, version, logs, error }) => (
              <article key={id} class="stack worker-entry">
                <h3 class="inline">
                  {dateTime(started_at)}
                  {version && <span class="muted">{t.versions.numbered(version)}</span>}
                </h3>
                {error && <Notice tone="bad">{error}</Notice>}
                {logs && <Output text={logs} />}
              </article>
            ))}
          </>
        )
      }
    </Loaded>
  );
}
