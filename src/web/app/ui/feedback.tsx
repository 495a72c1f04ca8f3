// Loading, empty and failed states, and notices.

import type { ComponentChildren, Ref } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { ApiError } from "../api/http";
import { type Explanation, explain, explainCall } from "../api/refusals";
import type { CallError } from "../api/types";
import type { Load } from "../lib/hooks";
import { t } from "../text";
import { Button } from "./button";
import { Icon, type IconName } from "./icon";
import { Output } from "./values";

export function Notice({
  tone,
  action,
  element,
  children,
}: {
  tone: "good" | "warn" | "bad";
  action?: ComponentChildren;
  element?: Ref<HTMLDivElement>;
  children: ComponentChildren;
}) {
  return (
    <div ref={element} class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={tone === "good" ? "check" : "alert"} />
      <div>{children}</div>
      {action}
    </div>
  );
}

interface FailureProps {
  error: unknown;
  onRetry?: () => unknown;
  /** Repeats the change without the load check. It is offered if that check was what failed. */
  onSkipCheck?: () => unknown;
}

export function Explained({ sentence, original }: Explanation) {
  return (
    <>
      {/* A file's name keeps its case. */}
      {sentence && <p class={/^[a-z]+ /.test(sentence) ? "sentence" : undefined}>{sentence}</p>}
      {original && (
        <details>
          <summary>{t.refusals.original}</summary>
          <p lang="en">{original}</p>
        </details>
      )}
    </>
  );
}

/** The kind of error, and then its cause. */
export function Failure({ error, onRetry, onSkipCheck }: FailureProps) {
  const element = useRef<HTMLDivElement>(null);
  // An action may fail far from its button. A load fails again with each refresh, and must not move the page.
  useLayoutEffect(() => void (onRetry || element.current?.scrollIntoView({ block: "nearest" })), [error]);
  if (!error) return null;
  const titles: Record<string, string> = t.errors;
  const { code, log } = error instanceof ApiError ? error : { code: "invalid_input", log: undefined };
  const isLoad = code === "load_failed";
  const [act, verb] = isLoad && onSkipCheck ? [onSkipCheck, t.code.deployAnyway] : [onRetry, t.common.retry];
  return (
    <Notice tone="bad" element={element} action={act && <Button onClick={act}>{verb}</Button>}>
      <strong>{titles[code] ?? t.errors.internal}</strong>
      <Explained {...explain(error)} />
      {log && <Output text={log} />}
    </Notice>
  );
}

export function CallFailure({ call, tone = "bad" }: { call: CallError; tone?: "warn" | "bad" }) {
  if (!call.error) return null;
  return <Notice tone={tone}>{call.cause ? <Explained {...explainCall(call)} /> : call.error}</Notice>;
}

/** A placeholder until there is data. If a refresh fails, what there is stays below the error. */
export function Loaded<T>({ load, children }: { load: Load<T>; children: (data: T) => ComponentChildren }) {
  return (
    <>
      <Failure error={load.error} onRetry={load.reload} />
      {load.data !== undefined ? children(load.data) : !load.error && <Skeleton />}
    </>
  );
}

function Skeleton() {
  return (
    <div class="skeleton" role="status" aria-label={t.common.loading}>
      <i />
      <i />
      <i />
    </div>
  );
}

export function Empty({
  icon,
  title,
  text,
  children,
}: {
  icon: IconName;
  title: string;
  text: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      <p>{text}</p>
      {children}
    </div>
  );
}
