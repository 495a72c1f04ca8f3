// The code editor. It lives in a shadow root, where CodeMirror adopts its style sheets and so needs no inline style.

import { Annotation, Compartment, EditorState } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useLatest } from "../lib/hooks";
import { t } from "../text";
import { type Diagnostic, diagnosticDecorations, lineOf, setDiagnostics } from "./diagnostics";
import { extensionsFor } from "./setup";

export interface EditorProps {
  file: string;
  text: string;
  /** This file's. */
  diagnostics?: Diagnostic[];
  /** Each new one moves the cursor to its line. */
  goTo?: { line: number };
  /** Without it, the text cannot be changed. */
  onChange?: (text: string) => void;
}

const phrases = new Compartment();
const fromOutside = Annotation.define<true>();

export function Editor(props: EditorProps) {
  const { file, text, diagnostics = [], goTo } = props;
  const latest = useLatest(props);
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  // Each file keeps its cursor and its undo history while another is shown.
  const states = useRef(new Map<string, EditorState>());

  useLayoutEffect(() => {
    const root = host.current?.attachShadow({ mode: "open" });
    view.current = new EditorView({ root, parent: root });
    return () => view.current?.destroy();
  }, []);

  useLayoutEffect(() => {
    const report = EditorView.updateListener.of(({ docChanged, state, transactions }) => {
      if (!docChanged || transactions.some((change) => change.annotation(fromOutside))) return;
      // CodeMirror reads every line break as \n; a file from Windows keeps its own.
      const lineBreak = latest.current.text.includes("\r\n") ? "\r\n" : "\n";
      latest.current.onChange?.(state.doc.sliceString(0, undefined, lineBreak));
    });
    const extensions = [
      extensionsFor(file),
      diagnosticDecorations,
      report,
      phrases.of([]),
      EditorState.readOnly.of(!props.onChange),
    ];
    view.current?.setState(states.current.get(file) ?? EditorState.create({ doc: text, extensions }));
    return () => void (view.current && states.current.set(file, view.current.state));
  }, [file]);

  useLayoutEffect(() => {
    const state = view.current?.state;
    if (!state || state.doc.eq(state.toText(text))) return;
    view.current?.dispatch({
      changes: { from: 0, to: state.doc.length, insert: text },
      annotations: fromOutside.of(true),
    });
  }, [file, text]);

  useLayoutEffect(
    () => view.current?.dispatch({ effects: setDiagnostics.of(diagnostics) }),
    [file, JSON.stringify(diagnostics)],
  );

  useLayoutEffect(
    () => view.current?.dispatch({ effects: phrases.reconfigure(EditorState.phrases.of(t.editorPhrases)) }),
    [file, t],
  );

  useLayoutEffect(() => {
    if (!goTo || !view.current) return;
    view.current.dispatch({
      selection: { anchor: lineOf(view.current.state.doc, goTo.line).to },
      scrollIntoView: true,
    });
    view.current.focus();
  }, [goTo]);

  return <div class="editor" ref={host} />;
}
