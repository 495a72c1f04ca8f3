// Names of functions and schedules.

/** A valid name like `wanted` that is not taken. */
export function freeName(wanted: string, taken: string[]): string {
  const slug = wanted
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 50);
  const stem = slug.replace(/^-|-$/g, "") || "function";
  let name = stem;
  for (let count = 2; taken.includes(name); count++) name = `${stem}-${count}`;
  return name;
}
