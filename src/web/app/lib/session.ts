// Who is signed in. The token stays in this tab, unless they ask to be remembered. Signing out ends every tab's session.

import { recall, remember } from "./browser";
import { Cell } from "./cell";

export interface Session {
  token: string;
  email: string;
  namespace: string;
  /** The browser's last sign-out before this sign-in. A later one ends the session, also in a tab that was asleep. */
  follows?: number;
}

const lastSignOut = (): number | undefined => recall<number>("localStorage", "signed-out");

export const session = new Cell(
  recall<Session>("sessionStorage", "session") ?? recall<Session>("localStorage", "session"),
);

/** The server has refused the token. The page stays, so that no unsaved work goes with it. */
export const expired = new Cell(false);

export function signIn(account: Session, lasting: boolean): void {
  const started = { ...account, follows: lastSignOut() };
  remember("localStorage", "session", lasting ? started : undefined);
  remember("sessionStorage", "session", lasting ? undefined : started);
  session.set(started);
  expired.set(false);
}

export function signOut(): void {
  remember("localStorage", "signed-out", Date.now());
  endSession();
}

/** A reload also ends the requests under way, and drops all that the page holds in memory. */
function endSession(): void {
  // Someone may have signed in since, in another tab.
  const lasting = recall<Session>("localStorage", "session");
  if (lasting?.follows !== lastSignOut()) remember("localStorage", "session", undefined);
  remember("sessionStorage", "session", undefined);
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
