// The five languages, and telling their files apart.

import type { Language } from "../api/types";

interface LanguageInfo {
  title: string;
  /** The usual one first. */
  extensions: string[];
  entrypoint: string;
}

export const LANGUAGES: Record<Language, LanguageInfo> = {
  python: { title: "Python", extensions: ["py"], entrypoint: "main.main" },
  nodejs: { title: "Node.js", extensions: ["js", "mjs", "cjs", "ts", "mts", "cts", "tsx"], entrypoint: "main" },
  go: { title: "Go", extensions: ["go"], entrypoint: "Handler" },
  php: { title: "PHP", extensions: ["php"], entrypoint: "handler" },
  ruby: { title: "Ruby", extensions: ["rb"], entrypoint: "handler" },
};

export const ALL_LANGUAGES = Object.keys(LANGUAGES) as Language[];

/** For a choice among `languages`, in the usual order. */
export const languageOptions = (languages: Language[]): [Language, string][] =>
  ALL_LANGUAGES.filter((each) => languages.includes(each)).map((each) => [each, LANGUAGES[each].title]);

export const languageOf = (file: string): Language | undefined =>
  /(^|\/)config\.ru$/.test(file)
    ? "ruby"
    : ALL_LANGUAGES.find((language) =>
        LANGUAGES[language].extensions.some((ending) => file.toLowerCase().endsWith(`.${ending}`)),
      );

/** Source that its author wrote, unlike installed packages and what macOS adds to a zip. */
export const isOwnSource = (file: string): boolean =>
  languageOf(file) !== undefined && !/(^|\/)(node_modules\/|vendor\/|__MACOSX\/|\._)|\.d\.[cm]?ts$/.test(file);

export function commonestLanguage(files: string[]): Language | undefined {
  const found = files.filter(isOwnSource).map(languageOf);
  const count = (language: Language): number => found.filter((each) => each === language).length;
  return ALL_LANGUAGES.filter(count).sort((a, b) => count(b) - count(a))[0];
}

/** The file to open first: the one that the entrypoint names, or else a likely one. */
export function likelyEntry(files: string[], entrypoint: string): string | undefined {
  const dotted = (path: string): string => `${path.replace(/\/|:+/g, ".")}.`;
  const sources = files.filter(isOwnSource);
  return (
    files.find((file) => file === entrypoint) ??
    sources.find((file) => dotted(entrypoint).startsWith(dotted(file.replace(/\.\w+$/, "")))) ??
    sources.find((file) => /^(main|index|handler)\./.test(file)) ??
    sources[0] ??
    files[0]
  );
}
