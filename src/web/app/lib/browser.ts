// Browser APIs: storage, the clipboard, downloads and the like.

type Area = "localStorage" | "sessionStorage";

export function readStorage<T>(area: Area, key: string): T | undefined {
  try {
    return JSON.parse(window[area].getItem(`fission-console.${key}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

/** `undefined` removes it. */
export function writeStorage(area: Area, key: string, value: unknown): void {
  try {
    if (value === undefined) window[area].removeItem(`fission-console.${key}`);
    else window[area].setItem(`fission-console.${key}`, JSON.stringify(value));
  } catch {
    // With storage switched off, the value lasts as long as the page.
  }
}

export async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page served over plain HTTP has no Clipboard API.
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

export function download(name: string, contents: Blob): void {
  // Never the blob's own type: as HTML, it would be a page of our origin.
  const url = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

/** While one is, the page below it takes no shortcut and no dropped file. */
export const isDialogOpen = (): boolean => document.querySelector("dialog[open]") !== null;

export const COMMAND_KEY = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl+";
