// A function's versions, and going back to one.

import { useState } from "preact/hooks";
import { api } from "../../api";
import type { FunctionDetail, Version } from "../../api/types";
import { download } from "../../lib/browser";
import { dateTime, size } from "../../lib/format";
import { BUSY_POLL_MS, POLL_MS, useAction, useLoad } from "../../lib/hooks";
import { likelyEntry } from "../../lib/languages";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { Dialog } from "../../ui/dialog";
import { Empty, Failure, Loaded } from "../../ui/feedback";
import { Table } from "../../ui/table";
import { toast } from "../../ui/toast";
import { Badge, Output } from "../../ui/values";
import { BuildLog } from "../build-log";
import { CandidateForm } from "./candidate";
import { FileChooser, FileView } from "./files";
import { confirmIfCodeChanged } from "./newer-code";
import type { TabProps } from "./tab";

export function Versions({ fn, reload }: TabProps) {
  const load = useLoad(
    () => api.versions(fn.name),
    [fn.version, fn.candidate?.version],
    (all) => (all?.some(({ status }) => status === "building") ? BUSY_POLL_MS : POLL_MS),
  );
  const [open, setOpen] = useState<Version>();
  const [tried, setTried] = useState<string>();
  const [shared, setShared] = useState<string>();
  const action = useAction();

  async function activate(version: string, check = true): Promise<void> {
    setTried(version);
    const activated = await confirmIfCodeChanged(fn, (latest) => api.activate(latest, version, check));
    await Promise.all([reload(), load.reload()]);
    if (activated) toast(t.versions.activated(version));
  }
  async function reinstall(check = true): Promise<void> {
    setTried(undefined);
    await confirmIfCodeChanged(fn, (latest) => api.changeFunction(latest, { reinstall: true, check }));
    await Promise.all([reload(), load.reload()]);
  }
  async function removeCandidate(): Promise<void> {
    await confirmIfCodeChanged(fn, api.removeCandidate);
    await reload();
  }
  const isCandidate = (version: string): boolean => version === fn.candidate?.version;
  const isEarlier = (version: string): boolean => !isCandidate(version) && Number(version) < Number(fn.version);
  const activation = (version: string): string =>
    isEarlier(version) ? t.versions.rollBack : isCandidate(version) ? t.candidate.promote : t.versions.activate;
  const isBuilding = action.busy || Boolean(load.data?.some(({ status }) => status === "building"));
  const save = async (version: string): Promise<void> =>
    download(`${fn.name}-${version}.zip`, await api.zip(fn.name, version));
  const saveImage = async (version: string): Promise<void> =>
    download(`${fn.name}-${version}.tar`, await api.image(fn.name, version));

  return (
    <div class="stack">
      <Failure
        error={action.error}
        onSkipCheck={() => action.run(() => (tried ? activate(tried, false) : reinstall(false)))}
      />
      <BuildLog name={fn.name} deploying={isBuilding} />
      <Loaded load={load}>
        {(versions) =>
          versions.length === 0 ? (
            <Empty icon="layers" title={t.versions.none} text={t.versions.lead} />
          ) : (
            <>
              <p class="muted">{t.versions.lead}</p>
              <Table
                rows={versions}
                id={({ version }) => version}
                columns={[
                  {
                    title: t.versions.version,
                    cell: (row) => (
                      <button type="button" class="row-link" onClick={() => setOpen(row)}>
                        {t.versions.numbered(row.version)}
                      </button>
                    ),
                  },
                  versions.some(({ message }) => message) && {
                    title: t.versions.message,
                    kind: "long",
                    cell: ({ message }) => message && <span class="clipped">{message}</span>,
                  },
                  { title: t.common.status, cell: (row) => <State fn={fn} version={row} /> },
                  { title: t.common.created, cell: (row) => dateTime(row.created_at) },
                  { title: t.settings.entrypoint, cell: (row) => <code>{row.entrypoint}</code> },
                  { title: t.versions.size, kind: "number", cell: (row) => size(row.size) },
                  {
                    title: t.common.actions,
                    kind: "actions",
                    cell: ({ version, status, active, build_log }) => (
                      <>
                        {active && build_log && (
                          <Button kind="quiet" disabled={action.busy} onClick={() => action.run(() => reinstall())}>
                            {t.versions.reinstall}
                          </Button>
                        )}
                        {status === "ready" && !active && (
                          <Button
                            kind="quiet"
                            icon={isEarlier(version) ? "undo" : "play"}
                            disabled={action.busy}
                            onClick={() => action.run(() => activate(version))}
                          >
                            {activation(version)}
                          </Button>
                        )}
                        {status === "ready" && !active && fn.version && (
                          <Button kind="quiet" disabled={action.busy} onClick={() => setShared(version)}>
                            {isCandidate(version) ? t.candidate.changeShare : t.candidate.make}
                          </Button>
                        )}
                        {isCandidate(version) && (
                          <Button kind="quiet" disabled={action.busy} onClick={() => action.run(removeCandidate)}>
                            {t.candidate.remove}
                          </Button>
                        )}
                        {status === "ready" && (
                          <Button
                            kind="quiet"
                            icon="layers"
                            label={t.versions.downloadImage}
                            disabled={action.busy}
                            onClick={() => action.run(() => saveImage(version))}
                          />
                        )}
                        <Button
                          kind="quiet"
                          icon="download"
                          label={t.common.download}
                          onClick={() => action.run(() => save(version))}
                        />
                      </>
                    ),
                  },
                ]}
              />
            </>
          )
        }
      </Loaded>
      {shared && <CandidateForm fn={fn} reload={reload} version={shared} onClose={() => setShared(undefined)} />}
      {open && <VersionDetails name={fn.name} version={open} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

function State({ fn: { candidate }, version: { version, status, active } }: { fn: FunctionDetail; version: Version }) {
  if (candidate?.version === version) return <Badge tone="warn">{t.candidate.state(candidate.percent)}</Badge>;
  if (active) return <Badge tone="good">{t.statuses.active}</Badge>;
  if (status === "ready") return <Badge tone="plain">{t.versions.ready}</Badge>;
  return <Badge tone={status === "failed" ? "bad" : "warn"}>{t.statuses[status]}</Badge>;
}

function VersionDetails({ name, version, onClose }: { name: string; version: Version; onClose: () => void }) {
  const load = useLoad(() => api.files(name, version.version), []);
  const [chosen, setChosen] = useState<string>();
  const open = chosen ?? likelyEntry(load.data?.map((file) => file.name) ?? [], version.entrypoint);
  return (
    <Dialog wide title={t.versions.numbered(version.version)} onClose={onClose}>
      {version.message && <p class="message">{version.message}</p>}
      <Loaded load={load}>
        {(files) => (
          <div class="card source">
            <header>
              <FileChooser files={files} open={open ?? ""} onOpen={setChosen} />
            </header>
            <FileView file={files.find((file) => file.name === open)} />
          </div>
        )}
      </Loaded>
      {version.image && (
        <>
          <h3>{t.versions.image}</h3>
          <Output text={version.image} />
        </>
      )}
      {version.build_log && (
        <>
          <h3>{t.versions.buildLog}</h3>
          <Output text={version.build_log} />
        </>
      )}
    </Dialog>
  );
}
