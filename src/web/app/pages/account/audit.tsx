// Who changed what, newest first.

import { api, LIST_LIMIT } from "../../api";
import { dateTime, number } from "../../lib/format";
import { POLL_MS, useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { Empty, Loaded } from "../../ui/feedback";
import { Table } from "../../ui/table";
import { Badge, Nothing } from "../../ui/values";

function actorName(actor: string): string {
  const known: Record<string, string> = t.audit.actors;
  const key = actor.match(/^key:(.*)/)?.[1];
  return key ? t.keys.named(key) : (known[actor] ?? actor);
}

export function Audit() {
  const load = useLoad(api.audit, [], () => POLL_MS);
  return (
    <Loaded load={load}>
      {(entries) =>
        entries.length === 0 ? (
          <Empty icon="clock" title={t.audit.none} text={t.audit.kept} />
        ) : (
          <div class="stack">
            <Table
              rows={entries}
              id={({ id }) => id}
              columns={[
                { title: t.audit.when, cell: ({ at }) => dateTime(at) },
                { title: t.audit.who, cell: ({ actor }) => actorName(actor) },
                { title: t.audit.address, cell: ({ address }) => address ?? <Nothing /> },
                {
                  title: t.audit.action,
                  cell: ({ action, confirmed }) => (
                    <span class="inline">
                      {t.audit.actions[action]}
                      {!confirmed && <Badge tone="warn">{t.audit.unconfirmed}</Badge>}
                    </span>
                  ),
                },
                {
                  title: t.audit.object,
                  kind: "name",
                  cell: ({ object, name }) => `${t.audit.objects[object]} ${name}`,
                },
                {
                  title: t.audit.fields,
                  kind: "long",
                  cell: ({ fields }) => (
                    <span class="clipped muted" title={fields.join(", ")}>
                      {fields.join(", ")}
                    </span>
                  ),
                },
              ]}
            />
            <p class="muted">{entries.length >= LIST_LIMIT ? t.common.latest(number(LIST_LIMIT)) : t.audit.kept}</p>
          </div>
        )
      }
    </Loaded>
  );
}
