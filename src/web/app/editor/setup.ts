// CodeMirror's extensions and its theme. The colours are the page's own variables, so they follow its theme.

import { autocompletion, closeBrackets, closeBracketsKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { go } from "@codemirror/lang-go";
import { javascript } from "@codemirror/lang-javascript";
import { php } from "@codemirror/lang-php";
import { python } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  StreamLanguage,
  syntaxHighlighting,
} from "@codemirror/language";
import { ruby } from "@codemirror/legacy-modes/mode/ruby";
import { highlightSelectionMatches, search, searchKeymap } from "@codemirror/search";
import { EditorState, type Extension } from "@codemirror/state";
import {
  drawSelection,
  EditorView,
  highlightActiveLine,
  highlightActiveLineGutter,
  highlightSpecialChars,
  keymap,
  lineNumbers,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Language } from "../api/types";
import { languageOf } from "../lib/languages";

const SYNTAX: Record<Language, (file: string) => Extension> = {
  python: () => [python(), indentUnit.of("    ")],
  nodejs: (file) => javascript({ typescript: /\.[cm]?tsx?$/i.test(file), jsx: /x$/i.test(file) }),
  go: () => [go(), indentUnit.of("\t")],
  php: () => [php(), indentUnit.of("    ")],
  ruby: () => StreamLanguage.define(ruby),
};

const colours = HighlightStyle.define([
  { tag: [tags.keyword, tags.processingInstruction], color: "var(--code-keyword)" },
  { tag: [tags.string, tags.regexp], color: "var(--code-string)" },
  { tag: [tags.number, tags.bool, tags.null, tags.atom, tags.escape], color: "var(--code-number)" },
  {
    tag: [
      tags.function(tags.variableName),
      tags.function(tags.propertyName),
      tags.function(tags.definition(tags.variableName)),
    ],
    color: "var(--code-function)",
  },
  { tag: [tags.typeName, tags.className, tags.tagName], color: "var(--code-type)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const theme = EditorView.theme({
  "&": { height: "100%", fontSize: "var(--code-size)" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.7", fontVariantLigatures: "none" },
  ".cm-content": { padding: "12px 0" },
  ".cm-line": { padding: "0 16px 0 8px" },
  ".cm-cursor": { borderLeft: "2px solid var(--accent)" },
  ".cm-gutters": { background: "var(--surface)", color: "var(--faint)", border: "none" },
  ".cm-lineNumbers .cm-gutterElement": { padding: "0 10px 0 16px", minWidth: "44px" },
  ".cm-activeLine, .cm-activeLineGutter": { background: "none" },
  "&.cm-focused .cm-activeLine, &.cm-focused .cm-activeLineGutter": {
    background: "var(--hover)",
    color: "var(--text)",
  },
  ".cm-selectionBackground, &.cm-focused > .cm-scroller > .cm-selectionLayer .cm-selectionBackground": {
    background: "var(--selection)",
  },
  ".cm-selectionMatch, .cm-searchMatch, &.cm-focused .cm-matchingBracket": { background: "var(--selection)" },
  ".cm-panels, .cm-tooltip": { background: "var(--sunken)", color: "var(--text)", borderColor: "var(--line)" },
  ".cm-panels.cm-panels-top": { borderBottom: "1px solid var(--line)", zIndex: "1" },
  ".cm-panel.cm-search": { padding: "6px 28px 6px 12px", fontSize: "16px" },
  ".cm-panel.cm-search [name=close]": { color: "var(--muted)", top: "8px", right: "10px" },
  ".cm-textfield, .cm-button, .cm-button:active": {
    background: "var(--surface)",
    border: "1px solid var(--line-strong)",
    borderRadius: "5px",
    color: "inherit",
    fontFamily: "inherit",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--selection)", color: "inherit" },
  ".cm-line.diagnostic, &.cm-focused .cm-line.diagnostic": {
    background: "var(--bad-soft)",
    boxShadow: "inset 2px 0 var(--bad)",
  },
  ".diagnostic-note": {
    // The text wraps within the window, also where long lines make the editor scroll.
    padding: "0 max(16px, 100% - 100vw + 88px) 4px 8px",
    background: "var(--bad-soft)",
    boxShadow: "inset 2px 0 var(--bad)",
    color: "var(--bad)",
    font: "12.5px/1.5 var(--sans)",
    whiteSpace: "pre-wrap",
  },
});

/** Left to itself, Chromium gives text that is typed over a selection an inline style, which our policy refuses. */
const typingOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    const { state } = view;
    const { from, to, empty } = state.selection.main;
    if (inputType !== "insertText" || !data || empty || state.readOnly) return false;
    const typed = () => state.update(state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    // One of these wraps the selection in a typed bracket.
    if (!state.facet(EditorView.inputHandler).some((handle) => handle(view, from, to, data, typed)))
      view.dispatch(typed());
    return true;
  },
});

export function extensionsFor(file: string): Extension {
  const language = languageOf(file) ?? (file.endsWith(".json") ? "nodejs" : undefined);
  return [
    language ? SYNTAX[language](file) : [],
    lineNumbers(),
    highlightActiveLine(),
    highlightActiveLineGutter(),
    highlightSpecialChars(),
    highlightSelectionMatches(),
    history(),
    drawSelection(),
    indentOnInput(),
    bracketMatching(),
    closeBrackets(),
    autocompletion({ icons: false }),
    search({ top: true }),
    syntaxHighlighting(colours),
    theme,
    typingOverSelection,
    EditorState.allowMultipleSelections.of(true),
    EditorView.contentAttributes.of({ "aria-label": file }),
    keymap.of([...closeBracketsKeymap, ...defaultKeymap, ...searchKeymap, ...historyKeymap, indentWithTab]),
  ];
}
