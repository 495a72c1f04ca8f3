// The interface's text, in the viewer's language.

import { readStorage, writeStorage } from "../lib/browser";
import { Store } from "../lib/store";
import { en } from "./en";
import { ru } from "./ru";

const DICTIONARIES = { en, ru };

type Locale = keyof typeof DICTIONARIES;

const preferred = [
  readStorage<string>("localStorage", "locale"),
  ...navigator.languages.map((tag) => tag.split("-")[0]),
];

export const locale = new Store(
  preferred.find((tag): tag is Locale => tag !== undefined && tag in DICTIONARIES) ?? "en",
);

export let t = en;

locale.subscribe((chosen) => {
  t = DICTIONARIES[chosen];
  document.documentElement.lang = chosen;
});

export function chooseLocale(chosen: Locale): void {
  writeStorage("localStorage", "locale", chosen);
  locale.set(chosen);
}
