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

/** One member of a JSON object. Where the browser can, its numbers keep their digits for `JSON.stringify`. */
export function exactMember(text: string, name: string): unknown {
  const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };
  const keepDigits = (_: string, value: unknown, context?: { source?: string }): unknown =>
    typeof value === "number" && rawJSON && context?.source ? rawJSON(context.source) : value;
  return JSON.parse(text, keepDigits)[name];
}
