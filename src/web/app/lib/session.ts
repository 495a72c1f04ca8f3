// Who is signed in. The token stays in this tab, unless they ask to be remembered. Signing out ends every tab's session.

import { readStorage, writeStorage } from "./browser";
import { Store } from "./store";

export interface Session {
  token: string;
  email: string;
  namespace: string;
  /** The browser's last sign-out before this sign-in. A later one ends the session, also in a tab that was asleep. */
  follows?: number;
}

const lastSignOut = (): number | undefined => readStorage<number>("localStorage", "signed-out");

export const session = new Store(
  readStorage<Session>("sessionStorage", "session") ?? readStorage<Session>("localStorage", "session"),
);

/** The server has refused the token. The page stays, so that no unsaved work goes with it. */
export const expired = new Store(false);

export function signIn(account: Session, persistent: boolean): void {
  const started = { ...account, follows: lastSignOut() };
  writeStorage("localStorage", "session", persistent ? started : undefined);
  writeStorage("sessionStorage", "session", persistent ? undefined : started);
  session.set(started);
  expired.set(false);
}

export function signOut(): void {
  writeStorage("localStorage", "signed-out", Date.now());
  endSession();
}

/** A reload also ends the requests under way, and drops all that the page holds in memory. */
function endSession(): void {
  // Someone may have signed in since, in another tab.
  const persistent = readStorage<Session>("localStorage", "session");
  if (persistent?.follows !== lastSignOut()) writeStorage("localStorage", "session", undefined);
  writeStorage("sessionStorage", "session", undefined);
  session.set(undefined);
  document.body.hidden = true;
  history.replaceState(null, "", location.pathname);
  location.reload();
}

function endIfSignedOut(): void {
  if (session.value && session.value.follows !== lastSignOut()) endSession();
}

endIfSignedOut();
// A frozen page, or one that is kept for the Back button, misses `storage`.
for (const event of ["storage", "pageshow", "visibilitychange"]) addEventListener(event, endIfSignedOut);
