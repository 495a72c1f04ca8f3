// Choosing among a function's files, and showing one.

import { useState } from "preact/hooks";
import type { SourceFile } from "../../api/types";
import { Editor, type EditorProps } from "../../editor";
import { size } from "../../lib/format";
import type { Changes } from "../../lib/zip";
import { t } from "../../text";
import { FormDialog } from "../../ui/dialog";
import { Empty } from "../../ui/feedback";
import { Select, TextField } from "../../ui/fields";

/** More than these become a list to pick from. */
const MAX_TABS = 4;

interface ChooserProps {
  files: SourceFile[];
  open: string;
  changes?: Changes;
  onOpen: (name: string) => void;
}

export function FileChooser({ files, open, changes, onOpen }: ChooserProps) {
  const options = files.map(({ name }) => [name, changes?.has(name) ? `${name} •` : name] as const);
  return (
    <div class="files">
      {files.length > MAX_TABS ? (
        <Select aria-label={t.code.file} value={open} options={options} onValue={onOpen} />
      ) : (
        options.map(([name, title]) => (
          <button key={name} type="button" aria-pressed={name === open} onClick={() => onOpen(name)}>
            {title}
          </button>
        ))
      )}
    </div>
  );
}

export function FileView({ file, ...rest }: { file?: SourceFile } & Omit<EditorProps, "file" | "text">) {
  if (!file) return <Empty icon="file" title={t.code.noFiles} text={t.code.noFilesText} />;
  if (file.content === null) {
    return (
      <Empty icon="file" title={file.binary ? t.code.binary : t.code.tooLarge} text={t.code.kept(size(file.size))} />
    );
  }
  return <Editor file={file.name} text={file.content} {...rest} />;
}

export function NewFile({
  files,
  onCreate,
  onClose,
}: {
  files: SourceFile[];
  onCreate: (name: string) => void;
  onClose: () => void;
}) {
  const [typed, setTyped] = useState("");
  async function create(): Promise<void> {
    const name = typed.trim();
    if (name.split("/").some((part) => /^\.{0,2}$|\\/.test(part))) throw new Error(t.code.badPath);
    if (files.some((file) => file.name === name)) throw new Error(t.code.fileExists);
    onCreate(name);
  }
  return (
    <FormDialog title={t.code.newFile} verb={t.common.create} onSubmit={create} onClose={onClose}>
      <TextField
        label={t.request.path}
        hint={t.code.newFileHint}
        class="mono"
        required
        focused
        value={typed}
        onValue={setTyped}
      />
    </FormDialog>
  );
}
