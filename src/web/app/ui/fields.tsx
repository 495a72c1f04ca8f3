// Form fields.

import type { ComponentChildren, ComponentProps } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { toggled } from "../lib/lists";
import { t } from "../text";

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

type TextAreaFieldProps = FieldProps &
  Pick<ComponentProps<"textarea">, "rows" | "required" | "placeholder"> & {
    masked?: boolean;
    value: string;
    onValue: (value: string) => void;
  };

export function TextAreaField({ label, hint, masked, onValue, ...rest }: TextAreaFieldProps) {
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <textarea
          {...VERBATIM}
          {...control}
          {...rest}
          class={masked ? "mono masked" : "mono"}
          onInput={(event) => onValue(event.currentTarget.value)}
        />
      )}
    </Field>
  );
}

/** Its label is its placeholder. */
export function SearchField({ label, value, onValue }: Pick<TextFieldProps, "label" | "value" | "onValue">) {
  return (
    <input
      {...VERBATIM}
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={(event) => onValue(event.currentTarget.value)}
    />
  );
}

/** The name of a function, a schedule or a key. The server validates it. */
export function NameField(props: Pick<TextFieldProps, "focused" | "disabled" | "value" | "onValue">) {
  return (
    <TextField
      label={t.common.name}
      hint={t.common.nameHint}
      required
      pattern="[a-z0-9]([a-z0-9\-]*[a-z0-9])?"
      {...props}
    />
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

/** A row of buttons of which any may be pressed. */
export function Chips({
  label,
  options,
  value,
  onValue,
}: {
  label: string;
  options: string[];
  value: string[];
  onValue: (value: string[]) => void;
}) {
  return (
    <fieldset class="chips mono" aria-label={label}>
      {options.map((each) => (
        <button
          key={each}
          type="button"
          aria-pressed={value.includes(each)}
          onClick={() => onValue(toggled(options, value, each))}
        >
          {each}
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
