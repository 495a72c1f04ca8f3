// The switches for language and theme. Both follow the browser until they are pressed.

import { readStorage, writeStorage } from "../lib/browser";
import { Store, useStore } from "../lib/store";
import { chooseLocale, locale, t } from "../text";
import { Button } from "./button";

const system = matchMedia("(prefers-color-scheme: dark)");
const wantsDark = (): boolean => readStorage<boolean>("localStorage", "dark") ?? system.matches;
const dark = new Store(wantsDark());

system.addEventListener("change", () => dark.set(wantsDark()));
dark.subscribe((isDark) => {
  document.documentElement.style.colorScheme = isDark ? "dark" : "light";
});

function chooseDark(isDark: boolean): void {
  // Choosing what the system has goes back to following it.
  writeStorage("localStorage", "dark", isDark === system.matches ? undefined : isDark);
  dark.set(isDark);
}

export function Preferences() {
  const isDark = useStore(dark);
  const other = locale.value === "en" ? "ru" : "en";
  return (
    <>
      <Button kind="quiet" label={{ en: "English", ru: "Русский" }[other]} onClick={() => chooseLocale(other)}>
        {other.toUpperCase()}
      </Button>
      <Button
        kind="quiet"
        icon={isDark ? "sun" : "moon"}
        label={isDark ? t.frame.light : t.frame.dark}
        onClick={() => chooseDark(!isDark)}
      />
    </>
  );
}
