// The tenant's key-value store: its keys by prefix, a page at a time.

import { useState } from "preact/hooks";
import { STATE_PAGE, type StateEntry, type StateValue, stateApi } from "../api/state";
import { size } from "../lib/format";
import { POLL_MS, useAction, useLoad, useSettled } from "../lib/hooks";
import { t } from "../text";
import { Button } from "../ui/button";
import { ask } from "../ui/dialog";
import { Empty, Failure, Loaded } from "../ui/feedback";
import { SearchField } from "../ui/fields";
import { Table } from "../ui/table";
import { Relative } from "../ui/values";
import { NewValueForm, ValueDialog } from "./state-form";

const TYPING_MS = 200;

export function StatePage() {
  const [typed, setTyped] = useState("");
  // The last key of each page before this one.
  const [earlier, setEarlier] = useState<string[]>([]);
  const [prefix, after] = [useSettled(typed, TYPING_MS), earlier.at(-1) ?? ""];
  const load = useLoad(
    () => stateApi.list(prefix, after),
    [prefix, after],
    () => POLL_MS,
  );
  const [creating, setCreating] = useState(false);
  const [open, setOpen] = useState<StateValue>();
  const action = useAction();
  const last = load.data?.[STATE_PAGE - 1]?.key;

  function filter(text: string): void {
    setTyped(text);
    setEarlier([]);
  }
  const show = (key: string): Promise<void> => action.run(() => stateApi.get(key).then(setOpen));
  async function remove(key: string): Promise<void> {
    if (await ask(t.common.deleteQuestion(key), t.state.deleteText, t.common.delete))
      await action.run(() => stateApi.delete(key).then(load.reload));
  }
  return (
    <div class="page">
      <header class="toolbar">
        <h1>{t.sections.state}</h1>
        <p class="muted">{t.state.lead}</p>
        <SearchField label={t.state.prefix} value={typed} onValue={filter} />
        <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
          {t.state.create}
        </Button>
      </header>
      <Failure error={action.error} />
      <Loaded load={load}>
        {(entries) =>
          entries.length > 0 ? (
            <List entries={entries} onOpen={show} onRemove={remove} />
          ) : prefix || after ? (
            <Empty icon="search" title={t.state.noMatch} text={t.state.noMatchText} />
          ) : (
            <Empty icon="layers" title={t.state.none} text={t.state.noneText} />
          )
        }
      </Loaded>
      {(after || last) && (
        <div class="filters">
          <Button disabled={!after} onClick={() => setEarlier(earlier.slice(0, -1))}>
            {t.state.previous}
          </Button>
          <Button disabled={!last || last === after} onClick={() => last && setEarlier([...earlier, last])}>
            {t.state.next}
          </Button>
        </div>
      )}
      {creating && <NewValueForm onSaved={load.reload} onClose={() => setCreating(false)} />}
      {open && <ValueDialog stored={open} onSaved={load.reload} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

interface ListProps {
  entries: StateEntry[];
  onOpen: (key: string) => void;
  onRemove: (key: string) => void;
}

function List({ entries, onOpen, onRemove }: ListProps) {
  return (
    <Table
      rows={entries}
      id={({ key }) => key}
      columns={[
        {
          title: t.state.key,
          kind: "name",
          cell: ({ key }) => (
            <button type="button" class="row-link" onClick={() => onOpen(key)}>
              {key}
            </button>
          ),
        },
        { title: t.state.size, kind: "number", cell: (entry) => size(entry.size) },
        {
          title: t.state.expires,
          cell: ({ expires_at }) =>
            expires_at ? <Relative time={expires_at} /> : <span class="muted">{t.state.never}</span>,
        },
        {
          title: t.common.actions,
          kind: "actions",
          cell: ({ key }) => <Button kind="quiet" icon="trash" label={t.common.delete} onClick={() => onRemove(key)} />,
        },
      ]}
    />
  );
}
