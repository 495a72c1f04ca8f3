// Loading, empty and failed states, and notices.

import type { ComponentChildren } from "preact";
import { ApiError } from "../api/http";
import type { Load } from "../lib/hooks";
import { t } from "../text";
import { Button } from "./button";
import { Icon, type IconName } from "./icon";
import { Output } from "./values";

export function Notice({
  tone,
  action,
  children,
}: {
  tone: "good" | "warn" | "bad";
  action?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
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

/** The kind of error in the viewer's language, and then the server's own sentence. */
export function Failure({ error, onRetry, onSkipCheck }: FailureProps) {
  if (!error) return null;
  const titles: Record<string, string> = t.errors;
  const { code, log } = error instanceof ApiError ? error : { code: "invalid_input", log: undefined };
  const message =
    code === "network" ? t.common.checkConnection : error instanceof Error ? error.message : String(error);
  const isLoad = code === "load_failed";
  const [act, verb] = isLoad && onSkipCheck ? [onSkipCheck, t.code.deployAnyway] : [onRetry, t.common.retry];
  return (
    <Notice tone="bad" action={act && <Button onClick={act}>{verb}</Button>}>
      <strong>{titles[code] ?? t.errors.internal}</strong>
      <p class="sentence">{message}</p>
      {log && <Output text={log} />}
    </Notice>
  );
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
