// Choosing a zip: with a button, or by dropping it anywhere on the page.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isDialogOpen } from "../lib/browser";
import { useLatest } from "../lib/hooks";
import { t } from "../text";
import { Button } from "./button";
import { Icon } from "./icon";

export function ZipPicker({ compact, onFile }: { compact?: boolean; onFile: (file: File) => void }) {
  const input = useRef<HTMLInputElement>(null);
  const dragging = useFileDrop(onFile);
  function chosen({ currentTarget }: { currentTarget: HTMLInputElement }): void {
    const file = currentTarget.files?.[0];
    if (file) onFile(file);
    // Or choosing the same file again would be no change.
    currentTarget.value = "";
  }
  return (
    <>
      <Button
        icon="upload"
        {...(compact && { kind: "quiet", label: t.upload.choose })}
        onClick={() => input.current?.click()}
      >
        {!compact && t.upload.choose}
      </Button>
      <input ref={input} type="file" accept=".zip,application/zip" hidden onChange={chosen} />
      {dragging && (
        <div class="drop">
          <Icon name="upload" />
          {t.upload.drop}
        </div>
      )}
    </>
  );
}

/** Whether a file is being held over the page. */
function useFileDrop(onFile: (file: File) => void): boolean {
  // Each element on the way has an enter and a leave of its own.
  const [depth, setDepth] = useState(0);
  const latest = useLatest(onFile);
  useLayoutEffect(() => {
    const listening = new AbortController();
    const on = (type: "dragenter" | "dragleave" | "dragover" | "drop", act?: (file?: File) => void): void => {
      const listen = (event: DragEvent): void => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        // Neither the browser nor the editor should open it.
        event.preventDefault();
        event.stopPropagation();
        if (!isDialogOpen()) act?.(event.dataTransfer.files[0]);
      };
      addEventListener(type, listen, { capture: true, signal: listening.signal });
    };
    on("dragenter", () => setDepth((depth) => depth + 1));
    on("dragleave", () => setDepth((depth) => Math.max(0, depth - 1)));
    on("dragover");
    on("drop", (file) => {
      setDepth(0);
      if (file) latest.current(file);
    });
    return () => listening.abort();
  }, []);
  return depth > 0;
}
