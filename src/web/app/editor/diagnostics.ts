// Errors at their lines, whether the linter, a build or a call found them.

import { StateEffect, StateField, type Text } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, WidgetType } from "@codemirror/view";
import { ApiError } from "../api/http";
import { syntaxError } from "../api/refusals";
import type { LintResult } from "../api/types";

export interface Diagnostic {
  file: string;
  /** From 1. */
  line: number;
  message: string;
}

export function diagnosticsInLint(results: LintResult[]): Diagnostic[] {
  return results.map((result) => ({ file: result.file, line: result.line ?? 1, message: syntaxError(result) }));
}

/** A compiler's `main.go:12:5: message` lines. */
function diagnosticsInBuildLog(log: string): Diagnostic[] {
  const found = log.matchAll(/^(?:\.\/)?(\S+?):(\d+)(?::\d+)?: (.+)$/gm);
  return Array.from(found, ([, file = "", line, message = ""]) => ({ file, line: Number(line), message }));
}

/** A call's error ends in `(main.py:7)`. */
export function diagnosticsInCallError(error: string): Diagnostic[] {
  const [, message, file, line] = error.match(/^(.*) \(([^()]+):(\d+)\)$/s) ?? [];
  return message && file ? [{ file, line: Number(line), message }] : [];
}

/** Of a deploy that failed to build, or to load. */
export function diagnosticsInRefusal(error: unknown): Diagnostic[] {
  if (!(error instanceof ApiError)) return [];
  return error.code === "load_failed" ? diagnosticsInCallError(error.message) : diagnosticsInBuildLog(error.log ?? "");
}

class Note extends WidgetType {
  constructor(readonly message: string) {
    super();
  }

  override eq(other: Note): boolean {
    return other.message === this.message;
  }

  toDOM(): HTMLElement {
    return Object.assign(document.createElement("div"), { className: "diagnostic-note", textContent: this.message });
  }
}

export const lineOf = (doc: Text, line: number) => doc.line(Math.max(1, Math.min(line, doc.lines)));

function decorate(doc: Text, diagnostics: Diagnostic[]): DecorationSet {
  const ranges = diagnostics.flatMap(({ line, message }) => [
    Decoration.line({ class: "diagnostic" }).range(lineOf(doc, line).from),
    Decoration.widget({ widget: new Note(message), block: true, side: 1 }).range(lineOf(doc, line).to),
  ]);
  return Decoration.set(ranges, true);
}

export const setDiagnostics = StateEffect.define<Diagnostic[]>();

export const diagnosticDecorations = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update(decorations, change) {
    const diagnostics = change.effects.find((effect) => effect.is(setDiagnostics))?.value;
    return diagnostics ? decorate(change.newDoc, diagnostics) : decorations.map(change.changes);
  },
  provide: (field) => EditorView.decorations.from(field),
});
