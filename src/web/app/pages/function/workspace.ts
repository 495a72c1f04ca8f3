// A function's deployed files, the edits on top of them, and deploying those.

import { useLayoutEffect, useState } from "preact/hooks";
import { api } from "../../api";
import { deployArchive } from "../../api/archives";
import { hasCode } from "../../api/http";
import { afterBuild, onLatest } from "../../api/latest";
import type { FunctionDetail, SourceFile } from "../../api/types";
import { type Load, useLoad } from "../../lib/hooks";
import { type Changes, withChanges } from "../../lib/zip";
import type { Choice, Conflict } from "./conflict";
import { applied, changesOf, conflicting, contentOf, type Edit, type Edits, effective } from "./edits";

interface Workspace {
  deployed: Load<SourceFile[]>;
  /** With the edits made. */
  files: SourceFile[];
  changes: Changes;
  /** The edited files that another deploy has changed too. */
  overtaken: string[];
  /** What a deploy is asking. */
  conflict?: Conflict;
  /** The version whose build a deploy is waiting for. */
  awaited?: string;
  /** `null` removes the file. */
  edit: (name: string, text: string | null) => void;
  discard: () => void;
  /** Puts the edits on top of the latest code. False if nothing was sent. What is typed meanwhile remains an edit. */
  deploy: (check: boolean) => Promise<boolean>;
}

export function useWorkspace(fn: FunctionDetail): Workspace {
  const deployed = useLoad(() => activeFiles(fn), [fn.id, fn.package]);
  const base = deployed.data ?? [];
  const [edits, setEdits] = useState<Edits>(new Map());
  const [deploying, setDeploying] = useState<{ conflict?: Conflict; awaited?: string }>();
  const current = effective(edits, base);

  // An edit that was undone or deployed must not come back with another version. During a deploy, an undo is an edit.
  useLayoutEffect(() => {
    if (!deploying && current.size < edits.size) setEdits((old) => effective(old, base));
  });

  const update = (name: string, change: (edit: Edit) => Edit | undefined): void =>
    setEdits((old) => {
      const all = new Map(old);
      const edit = change(old.get(name) ?? { text: null, replaces: [contentOf(base, name)] });
      if (edit) all.set(name, edit);
      else all.delete(name);
      return all;
    });

  /** Asks about each conflict with `theirs`, and puts the answers into `mine`. False if the user cancels. */
  async function resolve(mine: Map<string, Edit>, theirs: SourceFile[], version: string): Promise<boolean> {
    for (const name of conflicting(mine, theirs)) {
      const find = (files: SourceFile[]): SourceFile | undefined => files.find((file) => file.name === name);
      const sides = { mine: find(applied([], mine)), theirs: find(theirs) };
      const choice = await new Promise<Choice>((choose) =>
        setDeploying({ conflict: { name, version, ...sides, choose } }),
      );
      setDeploying({});
      if (choice === "cancel") return false;
      if (choice === "mine") {
        const overwrite = (edit: Edit): Edit => ({ ...edit, replaces: [...edit.replaces, contentOf(theirs, name)] });
        mine.set(name, overwrite(mine.get(name) as Edit));
        update(name, overwrite);
      } else {
        mine.delete(name);
        update(name, () => undefined);
      }
    }
    return true;
  }

  async function deployOn(latest: FunctionDetail, mine: Map<string, Edit>, check: boolean): Promise<boolean> {
    if (latest.pending_version !== null) {
      // Its build may yet fail, so it is only asked about now, and built upon once it runs.
      const version = latest.pending_version;
      if (!(await resolve(mine, await api.files(fn.name, version), version))) return false;
      setDeploying({ awaited: version });
    }
    const target = await afterBuild(latest);
    setDeploying({});
    const theirs = await activeFiles(target);
    deployed.set(theirs);
    if (!(await resolve(mine, theirs, target.version ?? ""))) return false;
    const sent = effective(mine, theirs);
    if (sent.size === 0) return false;
    deployed.set(await publish(target, theirs, sent, check));
    for (const [name, { text }] of sent) update(name, (edit) => ({ ...edit, replaces: [text] }));
    return true;
  }

  function deploy(check: boolean): Promise<boolean> {
    const mine = new Map(current);
    setDeploying({});
    return onLatest(fn.name, (latest) => deployOn(latest, mine, check)).finally(() => setDeploying(undefined));
  }

  return {
    deployed,
    files: applied(base, current),
    changes: changesOf(current),
    overtaken: deploying ? [] : conflicting(current, base),
    ...deploying,
    edit: (name, text) => update(name, (edit) => ({ ...edit, text })),
    discard: () => setEdits(new Map()),
    deploy,
  };
}

const activeFiles = async (fn: FunctionDetail): Promise<SourceFile[]> =>
  fn.package ? api.files(fn.name, fn.version) : [];

/** Deploys `edits` on top of `base`, which are the files of `fn`. Gives the files that run afterwards. */
async function publish(fn: FunctionDetail, base: SourceFile[], edits: Edits, check: boolean): Promise<SourceFile[]> {
  const files = applied(base, edits);
  const [only, ...others] = files;
  if (fn.source_type === "code" && only?.name === base[0]?.name && others.length === 0) {
    await api.replaceCode(fn, only?.content ?? "", check);
    return files;
  }
  const zip = await withChanges(fn.package ? await api.zip(fn.name, fn.version) : undefined, changesOf(edits));
  try {
    await deployArchive(fn, new File([zip], fn.archive_filename || `${fn.name}.zip`), {
      entrypoint: fn.entrypoint,
      check,
    });
    return files;
  } catch (error) {
    if (!hasCode(error, "superseded")) throw error;
    // Another tab may have put its own edits on top of these already.
    const later = await activeFiles(await api.function(fn.name));
    if (effective(edits, later).size > 0) throw error;
    return later;
  }
}
