// JSON as text, which is never parsed and written again: that would round its long numbers.

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indents JSON token by token, so that it stays as it was sent. Other text is kept. */
export function indented(text: string): string {
  if (!isJson(text)) return text;
  let depth = 0;
  const line = (): string => `\n${"  ".repeat(Math.min(depth, 40))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + line();
    if (["}", "]"].includes(token)) return line() + token;
    return token === ":" ? ": " : token.trim();
  });
}

/** The text of one member of a JSON object, or `undefined` if it is absent or `null`. */
export function memberText(object: string, name: string): string | undefined {
  let [depth, previous, start] = [0, "", 0];
  for (const { 0: token, index } of object.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g)) {
    if (depth === 1 && token === ":" && previous === JSON.stringify(name)) start = index + 1;
    if (depth === 1 && start > 0 && [",", "}"].includes(token)) {
      const text = object.slice(start, index).trim();
      return text === "null" ? undefined : text;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    previous = token;
  }
  return undefined;
}

/** Parses a JSON object, leaving the members in `names` as JSON text. */
export const parseExcept = <T>(object: string, ...names: string[]): T => ({
  ...JSON.parse(object),
  ...Object.fromEntries(names.map((name) => [name, memberText(object, name)])),
});

/** Writes a JSON object whose member `name` is JSON text already. */
export function stringifyExcept(fields: object, name: string): string {
  const members = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${JSON.stringify(key)}:${key === name ? value : JSON.stringify(value)}`);
  return `{${members.join(",")}}`;
}
