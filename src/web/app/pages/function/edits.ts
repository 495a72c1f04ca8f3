// Edits to files, and how they fit a version that may be newer than the one they were made on.

import type { SourceFile } from "../../api/types";
import type { Changes } from "../../lib/zip";

/** A file's text; `null` if there is no such file, and `undefined` if it is binary or too large to list. */
type Content = string | null | undefined;

export interface Edit {
  /** `null` removes the file. */
  text: string | null;
  /** What the user knowingly replaces: the content that they edited, and any that they chose to overwrite. */
  replaces: Content[];
}

/** By file name. */
export type Edits = ReadonlyMap<string, Edit>;

export function contentOf(files: SourceFile[], name: string): Content {
  const file = files.find((each) => each.name === name);
  return file ? (file.content ?? undefined) : null;
}

/** Those that would change `files`. */
export const effective = (edits: Edits, files: SourceFile[]): Edits =>
  new Map([...edits].filter(([name, { text }]) => text !== contentOf(files, name)));

/** The names of the edited files that someone else has changed in another way. */
export const conflicting = (edits: Edits, files: SourceFile[]): string[] =>
  [...effective(edits, files)]
    .filter(([name, edit]) => !edit.replaces.includes(contentOf(files, name)))
    .map(([name]) => name);

export const changesOf = (edits: Edits): Changes => new Map([...edits].map(([name, { text }]) => [name, text]));

export function applied(files: SourceFile[], edits: Edits): SourceFile[] {
  const byName = new Map(files.map((file) => [file.name, file]));
  for (const [name, { text }] of edits) {
    if (text === null) byName.delete(name);
    else byName.set(name, { name, content: text, size: text.length, binary: false });
  }
  return [...byName.values()];
}
