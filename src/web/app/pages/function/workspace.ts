// A function's deployed files, the edits on top of them, and deploying those.

import { useLayoutEffect, useState } from "preact/hooks";
import { api } from "../../api";
import { deployArchive } from "../../api/archives";
import type { FunctionDetail, SourceFile } from "../../api/types";
import { type Load, useLoad } from "../../lib/hooks";
import { type Changes, withChanges } from "../../lib/zip";

interface Deployed {
  version: string | null;
  files: SourceFile[];
}

interface Workspace {
  deployed: Load<Deployed>;
  /** With the edits made. */
  files: SourceFile[];
  changes: Changes;
  /** Another version has become active since the edits began. */
  overtaken: boolean;
  /** `null` removes the file. */
  edit: (name: string, text: string | null) => void;
  discard: () => void;
  /** Gives the new version. What is typed meanwhile remains an edit. */
  deploy: () => Promise<string>;
}

export function useWorkspace(fn: FunctionDetail): Workspace {
  const read = async (): Promise<Deployed> => ({
    version: fn.version,
    files: fn.package ? await api.files(fn.name, fn.version) : [],
  });
  const deployed = useLoad(read, [fn.id, fn.package]);
  const { version, files: base } = deployed.data ?? { version: null, files: [] };
  const [edits, setEdits] = useState<{ since: string | null; texts: Changes }>({ since: null, texts: new Map() });

  const differing = (texts: Changes): Changes =>
    new Map(
      [...texts].filter(([name, text]) => {
        const file = base.find((each) => each.name === name);
        return text === null ? file !== undefined : text !== file?.content;
      }),
    );
  // An edit that has been deployed must not come back after a rollback.
  useLayoutEffect(() => setEdits((old) => ({ ...old, texts: differing(old.texts) })), [deployed.data]);

  const changes = differing(edits.texts);
  const files = applied(base, changes);

  async function deploy(): Promise<string> {
    const [only, ...others] = files;
    const staysInline = fn.source_type === "code" && only?.name === base[0]?.name && others.length === 0;
    const next = staysInline ? (await api.replaceCode(fn.name, only?.content ?? "")).version : await deployAsZip();
    setEdits((old) => ({ ...old, since: next }));
    deployed.set({ version: next, files });
    return next;
  }

  async function deployAsZip(): Promise<string> {
    const zip = await withChanges(fn.package ? await api.zip(fn.name, version) : undefined, changes);
    return deployArchive(fn.name, new File([zip], fn.archive_filename || `${fn.name}.zip`), fn.entrypoint);
  }

  return {
    deployed,
    files,
    changes,
    overtaken: changes.size > 0 && edits.since !== version,
    edit: (name, text) =>
      setEdits((old) => ({ since: changes.size > 0 ? old.since : version, texts: new Map(old.texts).set(name, text) })),
    discard: () => setEdits({ since: version, texts: new Map() }),
    deploy,
  };
}

function applied(files: SourceFile[], changes: Changes): SourceFile[] {
  const byName = new Map(files.map((file) => [file.name, file]));
  for (const [name, content] of changes) {
    if (content === null) byName.delete(name);
    else byName.set(name, { name, content, size: content.length, binary: false });
  }
  return [...byName.values()];
}
