// Buttons.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { COMMAND_KEY, copy } from "../lib/browser";
import { Icon, type IconName } from "./icon";

interface ButtonProps {
  kind?: "primary" | "danger" | "quiet";
  icon?: IconName;
  /** For a button that shows only its icon. */
  label?: string;
  /** The key that presses it, with Ctrl or ⌘. */
  shortcut?: string;
  busy?: boolean;
  disabled?: boolean;
  submits?: boolean;
  onClick?: () => unknown;
  children?: ComponentChildren;
}

export function Button({ kind, icon, label, shortcut, busy, disabled, submits, onClick, children }: ButtonProps) {
  return (
    <button
      type={submits ? "submit" : "button"}
      class={`button ${kind ?? ""} ${children ? "" : "square"}`}
      aria-label={label}
      title={label}
      aria-busy={busy}
      disabled={disabled}
      onClick={onClick}
    >
      {busy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
      {shortcut && <kbd>{COMMAND_KEY + shortcut}</kbd>}
    </button>
  );
}

export function CopyButton({
  text,
  label,
  children,
}: {
  text: () => string;
  label?: string;
  children?: ComponentChildren;
}) {
  const [copied, setCopied] = useState(false);
  async function press(): Promise<void> {
    await copy(text());
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  return (
    <Button kind="quiet" icon={copied ? "check" : "copy"} label={label} onClick={press}>
      {children}
    </Button>
  );
}
