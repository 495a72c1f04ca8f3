// The edit-and-test loop: the editor, deploying, and the request beside it.

import { useEffect, useState } from "preact/hooks";
import { syntaxErrors } from "../../api/archives";
import {
  type Diagnostic,
  diagnosticsInCallError,
  diagnosticsInLint,
  diagnosticsInRefusal,
} from "../../editor/diagnostics";
import { useAction, useShortcut } from "../../lib/hooks";
import { likelyEntry } from "../../lib/languages";
import { useUnsavedWork } from "../../lib/router";
import type { Changes } from "../../lib/zip";
import { t } from "../../text";
import { Button } from "../../ui/button";
import { ask } from "../../ui/dialog";
import { Failure, Loaded, Notice } from "../../ui/feedback";
import { ZipPicker } from "../../ui/zip-picker";
import { BuildLog } from "../build-log";
import { Upload } from "../upload";
import { ConflictDialog } from "./conflict";
import { FileChooser, FileView, NewFile } from "./files";
import { RequestPanel } from "./request";
import type { TabProps } from "./tab";
import { useTestCall } from "./test-call";
import { useWorkspace } from "./workspace";

const LINT_PAUSE_MS = 700;

export function Code({ fn, reload, shown }: TabProps & { shown: boolean }) {
  const workspace = useWorkspace(fn);
  const { files, changes, overtaken, conflict, awaited } = workspace;
  const dirty = changes.size > 0;
  const testCall = useTestCall(fn);
  const deploying = useAction();
  const [syntax, setSyntax] = useSyntaxErrors(changes);
  const [held, setHeld] = useState(false);
  const [chosen, setChosen] = useState<string>();
  const [goTo, setGoTo] = useState<{ line: number }>();
  const [adding, setAdding] = useState(false);
  const [created, setCreated] = useState<string>();
  const [zip, setZip] = useState<File>();
  const names = files.map(({ name }) => name);
  const open = chosen && names.includes(chosen) ? chosen : likelyEntry(names, fn.entrypoint);

  // A call's error is about the code that it ran.
  const callError = !dirty && testCall.record?.version === fn.version ? testCall.record.error : undefined;
  const diagnostics = [...syntax, ...diagnosticsInRefusal(deploying.error), ...diagnosticsInCallError(callError ?? "")];

  async function deployed(): Promise<void> {
    if (testCall.afterDeploy) testCall.send();
    await reload();
  }

  function deploy({ lint = true, check = true } = {}): void {
    deploying.run(async () => {
      const found = lint ? diagnosticsInLint(await syntaxErrors(changes)) : [];
      setSyntax(found);
      setHeld(found.length > 0);
      if (found[0]) return reveal(found[0]);
      await ((await workspace.deploy(check)) ? deployed() : reload());
    });
  }

  function reveal({ file, line }: Diagnostic): void {
    setChosen(file);
    setGoTo({ line });
  }

  function choose(name: string): void {
    setChosen(name);
    setGoTo(undefined);
  }

  function edit(name: string, text: string | null): void {
    workspace.edit(name, text);
    deploying.clear();
  }

  async function discard(): Promise<void> {
    if (!(await ask(t.code.discardQuestion, t.code.discardText, t.code.discard))) return;
    workspace.discard();
    deploying.clear();
  }

  async function remove(name: string): Promise<void> {
    if (await ask(t.common.deleteQuestion(name), t.code.removeText, t.common.delete)) edit(name, null);
  }

  async function offer(file: File): Promise<void> {
    if (!dirty || (await ask(t.code.discardQuestion, t.upload.dropsEdits, t.common.proceed))) setZip(file);
  }

  async function uploaded(): Promise<void> {
    workspace.discard();
    await deployed();
  }

  function state(): string {
    if (awaited) return t.conflicts.waiting(awaited);
    if (deploying.busy) return t.code.deploying;
    if (dirty) return t.code.edited;
    return fn.package ? t.code.deployed : t.statuses.pending;
  }

  // Only once the dialog has closed, since that gives the focus back to its button.
  useEffect(() => {
    if (!created || adding) return;
    setGoTo({ line: 1 });
    setCreated(undefined);
  }, [created, adding]);
  useUnsavedWork(dirty, "functions", fn.name);
  useShortcut("s", shown, () => dirty && deploy());
  useShortcut("Enter", shown, testCall.send);

  return (
    <>
      <div class="workbench" hidden={!shown}>
        <section class="card source" aria-label={t.tabs.code}>
          <header>
            <FileChooser files={files} open={open ?? ""} changes={changes} onOpen={choose} />
            <Button
              kind="quiet"
              icon="plus"
              label={t.code.newFile}
              disabled={!workspace.deployed.data}
              onClick={() => setAdding(true)}
            />
            {open && files.length > 1 && (
              <Button kind="quiet" icon="trash" label={t.code.removeFile} onClick={() => remove(open)} />
            )}
            <span class="spacer" />
            {shown && <ZipPicker compact onFile={offer} />}
            <Button kind="primary" shortcut="S" busy={deploying.busy} disabled={!dirty} onClick={() => deploy()}>
              {t.code.deploy}
            </Button>
          </header>
          {overtaken.length > 0 && <Notice tone="warn">{t.conflicts.overtaken(overtaken.join(", "))}</Notice>}
          <Loaded load={workspace.deployed}>
            {() => (
              <FileView
                file={files.find(({ name }) => name === open)}
                diagnostics={diagnostics.filter(({ file }) => file === open)}
                goTo={goTo}
                onChange={(text) => open && edit(open, text)}
              />
            )}
          </Loaded>
          <BuildLog name={fn.name} deploying={deploying.busy} />
          <Failure error={deploying.error} onSkipCheck={() => deploy({ lint: false, check: false })} />
          {held && syntax.length > 0 && (
            <Notice tone="bad" action={<Button onClick={() => deploy({ lint: false })}>{t.code.deployAnyway}</Button>}>
              {t.code.held}
            </Notice>
          )}
          <footer>
            <span role="status" class={dirty ? "state edited" : "state"}>
              {state()}
            </span>
            {dirty && !deploying.busy && (
              <button type="button" class="link" onClick={discard}>
                {t.code.discard}
              </button>
            )}
            <span class="spacer" />
            {/* Before the link, which must not move as the editor loses the focus to a click on it. */}
            <span class="keys">{t.code.leaveEditor}</span>
            {diagnostics[0] && (
              <button type="button" class="link problems" onClick={() => diagnostics[0] && reveal(diagnostics[0])}>
                {t.code.problems(diagnostics.length)}
              </button>
            )}
          </footer>
        </section>
        <RequestPanel fn={fn} testCall={testCall} edited={dirty} />
        {adding && (
          <NewFile
            files={files}
            onCreate={(name) => {
              edit(name, "");
              setChosen(name);
              setCreated(name);
            }}
            onClose={() => setAdding(false)}
          />
        )}
        {zip && <Upload zip={zip} fn={fn} onDeployed={uploaded} onClose={() => setZip(undefined)} />}
      </div>
      {/* Outside the workbench, which is hidden if the user has gone to another tab meanwhile. */}
      {conflict && <ConflictDialog key={conflict.name} {...conflict} />}
    </>
  );
}

/** Lints the edited files whenever typing pauses. */
function useSyntaxErrors(changes: Changes): [Diagnostic[], (diagnostics: Diagnostic[]) => void] {
  const [diagnostics, setDiagnostics] = useState<Diagnostic[]>([]);
  useEffect(() => {
    let current = true;
    const lint = (): Promise<unknown> =>
      syntaxErrors(changes).then((results) => current && setDiagnostics(diagnosticsInLint(results)));
    const timer = setTimeout(lint, LINT_PAUSE_MS);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [JSON.stringify([...changes])]);
  return [diagnostics.filter(({ file }) => changes.has(file)), setDiagnostics];
}
