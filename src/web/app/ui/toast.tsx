// A word of success that goes away by itself.

import { Cell, useCell } from "../lib/cell";
import { Icon } from "./icon";

const message = new Cell<{ text: string } | undefined>(undefined);

export function toast(text: string): void {
  const shown = { text };
  message.set(shown);
  setTimeout(() => message.value === shown && message.set(undefined), 3000);
}

export function Toasts() {
  const shown = useCell(message);
  return (
    <div class="toasts" role="status">
      {shown && (
        <p>
          <Icon name="check" />
          {shown.text}
        </p>
      )}
    </div>
  );
}
