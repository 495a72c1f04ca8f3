// The tenant's keys: listing, creating and revoking them.

import { useState } from "preact/hooks";
import { api } from "../../api";
import { hasCode } from "../../api/http";
import type { Key, NewKey } from "../../api/types";
import { dateTime } from "../../lib/format";
import { POLL_MS, useAction, useLoad } from "../../lib/hooks";
import { useUnsavedWork } from "../../lib/router";
import { t } from "../../text";
import { Button, CopyButton } from "../../ui/button";
import { ask, Dialog } from "../../ui/dialog";
import { Empty, Failure, Loaded, Notice } from "../../ui/feedback";
import { Table } from "../../ui/table";
import { Badge, Output, Relative } from "../../ui/values";
import { KeyForm } from "./key-form";

export function Keys() {
  const load = useLoad(api.keys, [], () => POLL_MS);
  const [creating, setCreating] = useState(false);
  const [created, setCreated] = useState<NewKey>();
  const revoking = useAction();

  async function revoke({ name }: Key): Promise<void> {
    if (await ask(t.keys.revokeQuestion(name), t.keys.revokeText, t.keys.revoke))
      await revoking.run(() => api.revokeKey(name).then(load.reload));
  }
  function show(key: NewKey): void {
    setCreated(key);
    load.reload();
  }
  if (hasCode(load.error, "forbidden")) return <Empty icon="key" title={t.keys.refused} text={t.keys.refusedText} />;
  return (
    <div class="stack">
      <header class="toolbar">
        <p class="muted">{t.keys.lead}</p>
        <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
          {t.keys.create}
        </Button>
      </header>
      <Failure error={revoking.error} />
      <Loaded load={load}>
        {(keys) =>
          keys.length === 0 ? (
            <Empty icon="key" title={t.keys.none} text={t.keys.noneText} />
          ) : (
            <List keys={keys} onRevoke={revoke} />
          )
        }
      </Loaded>
      {creating && <KeyForm onCreated={show} onClose={() => setCreating(false)} />}
      {created && !creating && <Created created={created} onClose={() => setCreated(undefined)} />}
    </div>
  );
}

function List({ keys, onRevoke }: { keys: Key[]; onRevoke: (key: Key) => void }) {
  return (
    <Table
      rows={keys}
      id={({ name }) => name}
      columns={[
        { title: t.common.name, kind: "name", cell: ({ name }) => <strong>{name}</strong> },
        { title: t.keys.scope, cell: ({ scopes }) => scopes.map((scope) => t.keys.scopes[scope]).join(", ") },
        {
          title: t.sections.functions,
          kind: "name",
          cell: ({ functions }) => functions?.join(", ") ?? t.functions.all,
        },
        { title: t.common.created, cell: ({ created_at }) => <Relative time={created_at} /> },
        {
          title: t.keys.lastUsed,
          cell: ({ last_used_at }) =>
            last_used_at ? <Relative time={last_used_at} /> : <span class="muted">{t.keys.unused}</span>,
        },
        { title: t.keys.expires, cell: ({ expires_at }) => <Expiry time={expires_at} /> },
        {
          title: t.common.actions,
          kind: "actions",
          cell: (key) => (
            <Button kind="quiet" onClick={() => onRevoke(key)}>
              {t.keys.revoke}
            </Button>
          ),
        },
      ]}
    />
  );
}

function Expiry({ time }: { time: string | null }) {
  if (!time) return <span class="muted">{t.keys.never}</span>;
  return Date.parse(time) > Date.now() ? dateTime(time) : <Badge tone="bad">{t.keys.expired}</Badge>;
}

function Created({ created: { name, key }, onClose }: { created: NewKey; onClose: () => void }) {
  useUnsavedWork(true, "account");
  return (
    <Dialog title={t.keys.named(name)} onClose={onClose}>
      <Notice tone="warn">{t.keys.once}</Notice>
      <Output text={key} />
      <footer>
        <CopyButton text={() => key}>{t.keys.copy}</CopyButton>
        <Button kind="primary" onClick={onClose}>
          {t.keys.done}
        </Button>
      </footer>
    </Dialog>
  );
}
