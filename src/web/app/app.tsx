// The frame around every page, and which page an address shows.

import { useEffect } from "preact/hooks";
import { useCell } from "./lib/cell";
import { href, path } from "./lib/router";
import { expired, type Session, session } from "./lib/session";
import { FunctionPage } from "./pages/function";
import { FunctionsPage } from "./pages/functions";
import { Jobs } from "./pages/jobs";
import { Schedules } from "./pages/schedules";
import { leave, SignInAgain, SignInPage } from "./pages/sign-in";
import { locale, t } from "./text";
import { Brand } from "./ui/brand";
import { Button } from "./ui/button";
import { Questions } from "./ui/dialog";
import { Preferences } from "./ui/preferences";
import { Toasts } from "./ui/toast";

const SECTIONS = ["functions", "schedules", "jobs"] as const;

export function App() {
  // Everything below is drawn again, in the new language.
  useCell(locale);
  const account = useCell(session);
  return (
    <>
      {account ? <Console key={account.namespace} account={account} /> : <SignInPage />}
      <Questions />
      <Toasts />
    </>
  );
}

function Console({ account }: { account: Session }) {
  const [first, name, tab] = useCell(path);
  const isExpired = useCell(expired);
  const section = SECTIONS.find((known) => known === first) ?? "functions";
  const title = name ?? t.sections[section];
  useEffect(() => {
    document.title = `${title} · Fission Console`;
  }, [title]);

  return (
    <>
      <header class="top">
        <a class="home" href={href("functions")}>
          <Brand />
        </a>
        <nav aria-label={t.frame.sections}>
          {SECTIONS.map((each) => (
            <a key={each} href={href(each)} aria-current={each === section ? "page" : undefined}>
              {t.sections[each]}
            </a>
          ))}
          <a href="../docs/" target="_blank" rel="noopener">
            API
          </a>
        </nav>
        <span class="account" title={`${account.email}\n${account.namespace}`}>
          {account.email}
        </span>
        <Preferences />
        <Button kind="quiet" icon="leave" label={t.frame.signOut} onClick={leave} />
      </header>
      <main>
        {section === "functions" && (name ? <FunctionPage key={name} name={name} tab={tab} /> : <FunctionsPage />)}
        {section === "schedules" && <Schedules />}
        {section === "jobs" && <Jobs />}
      </main>
      {isExpired && <SignInAgain />}
    </>
  );
}
