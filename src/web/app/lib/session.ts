// Who is signed in. The token stays in this tab, unless they ask to be remembered.

import { recall, remember } from "./browser";
import { Cell } from "./cell";

export interface Session {
  token: string;
  email: string;
  namespace: string;
}

export const session = new Cell(
  recall<Session>("sessionStorage", "session") ?? recall<Session>("localStorage", "session"),
);

/** The server has refused the token. The page stays, so that no unsaved work goes with it. */
export const expired = new Cell(false);

export function signIn(account: Session, lasting: boolean): void {
  remember("localStorage", "session", lasting ? account : undefined);
  remember("sessionStorage", "session", lasting ? undefined : account);
  session.set(account);
  expired.set(false);
}

export function signOut(): void {
  remember("localStorage", "session", undefined);
  remember("sessionStorage", "session", undefined);
  session.set(undefined);
  expired.set(false);
}
