// Modal dialogs. The browser's own element keeps the focus inside and closes on Escape.

import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../lib/hooks";
import { Store, useStore } from "../lib/store";
import { t } from "../text";
import { Button } from "./button";
import { Failure } from "./feedback";

interface DialogProps {
  title: string;
  wide?: boolean;
  /** Without it, the dialog cannot be dismissed. */
  onClose?: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, wide, onClose, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing gives the focus back to what opened it.
    return () => dialog?.close();
  }, []);
  const dismiss = (): void => {
    if (onClose) onClose();
    else element.current?.showModal();
  };
  return (
    <dialog
      ref={element}
      class={wide ? "wide" : undefined}
      aria-labelledby={id}
      onClose={() => element.current?.isConnected && dismiss()}
    >
      <h2 id={id}>{title}</h2>
      {children}
      {onClose && (
        <span class="dismiss">
          <Button kind="quiet" icon="close" label={t.common.close} onClick={onClose} />
        </span>
      )}
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  verb: string;
  disabled?: boolean;
  /** The dialog closes when this succeeds, and shows why when it does not. `check` is whether new code must load. */
  onSubmit: (check: boolean) => Promise<unknown>;
  onClose: () => void;
}

export function FormDialog({ title, verb, disabled, onSubmit, onClose, children }: FormDialogProps) {
  const action = useAction();
  const run = (check: boolean): Promise<void> => action.run(() => onSubmit(check).then(onClose));
  function submit(event: Event): void {
    event.preventDefault();
    run(true);
  }
  return (
    <Dialog title={title} onClose={action.busy ? undefined : onClose}>
      <form class="stack" onSubmit={submit}>
        {children}
        <Failure error={action.error} onSkipCheck={() => run(false)} />
        <footer>
          <Button disabled={action.busy} onClick={onClose}>
            {t.common.cancel}
          </Button>
          <Button kind="primary" submits busy={action.busy} disabled={disabled}>
            {verb}
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}

const question = new Store<{ title: string; text: string; verb: string; answer: (yes: boolean) => void } | undefined>(
  undefined,
);

/** Asks before something that cannot be undone. */
export function ask(title: string, text: string, verb: string): Promise<boolean> {
  return new Promise<boolean>((answer) => question.set({ title, text, verb, answer })).finally(() =>
    question.set(undefined),
  );
}

export function Questions() {
  const asked = useStore(question);
  if (!asked) return null;
  return (
    <Dialog title={asked.title} onClose={() => asked.answer(false)}>
      <p class="muted">{asked.text}</p>
      <footer>
        <Button onClick={() => asked.answer(false)}>{t.common.cancel}</Button>
        <Button kind="danger" onClick={() => asked.answer(true)}>
          {asked.verb}
        </Button>
      </footer>
    </Dialog>
  );
}
