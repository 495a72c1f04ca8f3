// The words of the interface, in the viewer's language.

import { recall, remember } from "../lib/browser";
import { Cell } from "../lib/cell";
import { en } from "./en";
import { ru } from "./ru";

const DICTIONARIES = { en, ru };

type Locale = keyof typeof DICTIONARIES;

const wishes = [recall<string>("localStorage", "locale"), ...navigator.languages.map((tag) => tag.split("-")[0])];

export const locale = new Cell(
  wishes.find((wish): wish is Locale => wish !== undefined && wish in DICTIONARIES) ?? "en",
);

export let t = en;

locale.watch((chosen) => {
  t = DICTIONARIES[chosen];
  document.documentElement.lang = chosen;
});

export function chooseLocale(chosen: Locale): void {
  remember("localStorage", "locale", chosen);
  locale.set(chosen);
}
