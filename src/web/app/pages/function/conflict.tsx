// The question about a file that was edited here and changed by another deploy.

import type { SourceFile } from "../../api/types";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { Dialog } from "../../ui/dialog";
import { Empty } from "../../ui/feedback";
import { FileView } from "./files";

export type Choice = "mine" | "theirs" | "cancel";

export interface Conflict {
  name: string;
  /** Of the other deploy. */
  version: string;
  /** A side that deleted the file has none. */
  mine?: SourceFile;
  theirs?: SourceFile;
  choose: (choice: Choice) => void;
}

export function ConflictDialog({ name, version, mine, theirs, choose }: Conflict) {
  return (
    <Dialog wide title={t.conflicts.file(name)} onClose={() => choose("cancel")}>
      <p class="muted">{t.conflicts.fileText}</p>
      <div class="sides">
        <Side title={t.versions.numbered(version)} file={theirs} />
        <Side title={t.conflicts.mine} file={mine} />
      </div>
      <footer>
        <Button onClick={() => choose("cancel")}>{t.common.cancel}</Button>
        <Button onClick={() => choose("theirs")}>{t.conflicts.keepTheirs(version)}</Button>
        <Button kind="danger" onClick={() => choose("mine")}>
          {t.conflicts.keepMine}
        </Button>
      </footer>
    </Dialog>
  );
}

function Side({ title, file }: { title: string; file?: SourceFile }) {
  return (
    <section class="card source" aria-label={title}>
      <header>
        <h3>{title}</h3>
      </header>
      {file ? <FileView file={file} /> : <Empty icon="trash" title={t.conflicts.deleted} text="" />}
    </section>
  );
}
