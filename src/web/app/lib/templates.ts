// What a new function can start from.

import type { TestRequest } from "../api/request";
import type { Language } from "../api/types";

export const TEMPLATE_KINDS = ["handler", "typescript", "app", "stream", "chat"] as const;
export type TemplateKind = (typeof TEMPLATE_KINDS)[number];

/** Each file's text by its name. Filled in by build.mjs, from src/templates and examples. */
declare const TEMPLATES: Record<TemplateKind, Partial<Record<Language, Record<string, string>>>>;

/** For an async handler that keeps nothing between calls. `init` gives the same. */
const ASYNC_CONCURRENCY = 50;
/** A WebSocket is one call, so it lasts no longer than the timeout. This is the longest that servers allow by default. */
const SOCKET_SECONDS = 900;

export interface Template {
  /** For the function. */
  name: string;
  files: Record<string, string>;
  isApp: boolean;
  /** If it is not the language's default. */
  entrypoint?: string;
  concurrency?: number;
  timeout?: number;
  /** What is sent as its page opens. */
  request: Partial<TestRequest>;
}

export const hasTemplate = (kind: TemplateKind, language: Language): boolean => language in TEMPLATES[kind];

export function template(kind: TemplateKind, language: Language): Template {
  const files = TEMPLATES[kind][language] ?? {};
  switch (kind) {
    case "handler": {
      const concurrency = language === "nodejs" ? ASYNC_CONCURRENCY : undefined;
      return { name: `hello-${language}`, files, isApp: false, concurrency, request: { body: '{"name": "Ada"}' } };
    }
    case "typescript":
      return { ...template("handler", language), name: "hello-typescript", files, entrypoint: "main.ts" };
    case "app":
      return { name: `app-${language}`, files, isApp: true, request: {} };
    case "stream": {
      const prompt = "each of these words is sent as soon as it is ready, as a language model would send it";
      const request: Template["request"] = { method: "GET", query: [["prompt", prompt]] };
      return { name: "token-stream", files, isApp: false, concurrency: ASYNC_CONCURRENCY, request };
    }
    case "chat":
      return { name: "chat", files, isApp: true, timeout: SOCKET_SECONDS, request: {} };
  }
}
