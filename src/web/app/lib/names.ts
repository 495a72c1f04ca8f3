// Names of functions and schedules.

/** A valid name like `wish` that is not taken. */
export function freeName(wish: string, taken: string[]): string {
  const tidy = wish
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 50);
  const stem = tidy.replace(/^-|-$/g, "") || "function";
  let name = stem;
  for (let count = 2; taken.includes(name); count++) name = `${stem}-${count}`;
  return name;
}
