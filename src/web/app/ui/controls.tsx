// Buttons and form fields.

import type { ComponentChildren, ComponentProps } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Pair } from "../api/call";
import { COMMAND_KEY, copy } from "../lib/browser";
import { t } from "../text";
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

/** What ties a control to its label and hint. */
interface Labelled {
  id: string;
  "aria-describedby"?: string;
}

interface FieldProps {
  label: string;
  hint?: ComponentChildren;
}

export function Field({ label, hint, children }: FieldProps & { children: (control: Labelled) => ComponentChildren }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** For names, paths and code, which a browser should not correct. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;

type TextFieldProps = FieldProps &
  Pick<
    ComponentProps<"input">,
    "class" | "required" | "disabled" | "placeholder" | "pattern" | "maxLength" | "min" | "max"
  > & {
    numeric?: boolean;
    /** Takes the focus when it appears. */
    focused?: boolean;
    value: string;
    onValue: (value: string) => void;
  };

export function TextField({ label, hint, numeric, focused, onValue, ...rest }: TextFieldProps) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => void (focused && input.current?.focus()), []);
  const type = numeric ? ({ type: "number" } as const) : ({ type: "text" } as const);
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <input
          ref={input}
          autofocus={focused}
          {...VERBATIM}
          {...type}
          {...control}
          {...rest}
          onInput={(event) => onValue(event.currentTarget.value)}
        />
      )}
    </Field>
  );
}

interface Choice<T extends string> {
  value: T;
  options: readonly (readonly [value: T, title: string])[];
  onValue: (value: T) => void;
}

export const plainOptions = <T extends string>(values: readonly T[]): [T, string][] =>
  values.map((value) => [value, value]);

export function Select<T extends string>({
  value,
  options,
  onValue,
  ...rest
}: Choice<T> & Partial<Labelled> & { "aria-label"?: string; disabled?: boolean }) {
  return (
    <select {...rest} value={value} onChange={(event) => onValue(event.currentTarget.value as T)}>
      {options.map(([each, title]) => (
        <option key={each} value={each}>
          {title}
        </option>
      ))}
    </select>
  );
}

export function SelectField<T extends string>({
  label,
  hint,
  ...choice
}: FieldProps & Choice<T> & { disabled?: boolean }) {
  return (
    <Field label={label} hint={hint}>
      {(control) => <Select {...control} {...choice} />}
    </Field>
  );
}

/** A row of buttons of which one is pressed. */
export function Segments<T extends string>({ label, value, options, onValue }: Choice<T> & { label: string }) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([each, title]) => (
        <button key={each} type="button" aria-pressed={each === value} onClick={() => onValue(each)}>
          {title}
        </button>
      ))}
    </fieldset>
  );
}

export function Checkbox({
  label,
  hint,
  checked,
  onValue,
}: FieldProps & { checked: boolean; onValue: (checked: boolean) => void }) {
  return (
    <label class="checkbox">
      <input type="checkbox" checked={checked} onChange={(event) => onValue(event.currentTarget.checked)} />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

/** Names and values. There is always a blank row at the end to type the next one into. */
export function Pairs({
  pairs,
  masked,
  onValue,
}: {
  pairs: Pair[];
  masked?: boolean;
  onValue: (pairs: Pair[]) => void;
}) {
  const rows: Pair[] = [...pairs, ["", ""]];
  const change = (index: number, pair: Pair): void =>
    onValue(index < pairs.length ? pairs.with(index, pair) : [...pairs, pair]);
  return (
    <div class="pairs">
      {rows.map(([name, value], index) => (
        <div key={index}>
          <input
            {...VERBATIM}
            aria-label={t.common.name}
            placeholder={t.common.name}
            value={name}
            onInput={(event) => change(index, [event.currentTarget.value, value])}
          />
          {/* An input would drop the line breaks of a pasted key. */}
          <textarea
            {...VERBATIM}
            rows={1}
            class={masked && value ? "masked" : undefined}
            aria-label={t.common.value}
            placeholder={t.common.value}
            value={value}
            onInput={(event) => change(index, [name, event.currentTarget.value])}
          />
          {index < pairs.length && (
            <Button
              kind="quiet"
              icon="close"
              label={t.common.removeRow}
              onClick={() => onValue(pairs.toSpliced(index, 1))}
            />
          )}
        </div>
      ))}
    </div>
  );
}
