// A success message that disappears by itself.

import { Store, useStore } from "../lib/store";
import { Icon } from "./icon";

const message = new Store<{ text: string } | undefined>(undefined);

export function toast(text: string): void {
  const shown = { text };
  message.set(shown);
  setTimeout(() => message.value === shown && message.set(undefined), 3000);
}

export function Toasts() {
  const shown = useStore(message);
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
