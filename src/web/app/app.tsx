// The layout around every page, and which page an address shows.

import { useEffect } from "preact/hooks";
import { href, path } from "./lib/router";
import { expired, type Session, session } from "./lib/session";
import { useStore } from "./lib/store";
import { AccountPage, SuspensionNotice } from "./pages/account";
import { FunctionPage } from "./pages/function";
import { FunctionsPage } from "./pages/functions";
import { Jobs } from "./pages/jobs";
import { Schedules } from "./pages/schedules";
import { leave, SignInAgain, SignInPage } from "./pages/sign-in";
import { StatePage } from "./pages/state";
import { locale, t } from "./text";
import { Brand } from "./ui/brand";
import { Button } from "./ui/button";
import { Questions } from "./ui/dialog";
import { Preferences } from "./ui/preferences";
import { Toasts } from "./ui/toast";

const SECTIONS = ["functions", "schedules", "jobs", "state", "account"] as const;

export function App() {
  // Everything below is rendered again, in the new language.
  useStore(locale);
  const account = useStore(session);
  return (
    <>
      {account ? <Console key={account.namespace} account={account} /> : <SignInPage />}
      <Questions />
      <Toasts />
    </>
  );
}

function Console({ account }: { account: Session }) {
  const [first, name, tab] = useStore(path);
  const isExpired = useStore(expired);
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
        <SuspensionNotice />
        {section === "functions" && (name ? <FunctionPage key={name} name={name} tab={tab} /> : <FunctionsPage />)}
        {section === "schedules" && <Schedules />}
        {section === "jobs" && <Jobs />}
        {section === "state" && <StatePage />}
        {section === "account" && <AccountPage />}
      </main>
      {isExpired && <SignInAgain />}
    </>
  );
}
