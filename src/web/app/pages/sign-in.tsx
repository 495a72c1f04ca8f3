// Signing in, at first and again when a token has run out, and signing out.

import { useState } from "preact/hooks";
import { api } from "../api";
import { useAction, useLoad } from "../lib/hooks";
import { mayLeave } from "../lib/router";
import { signIn, signOut } from "../lib/session";
import { t } from "../text";
import { Brand } from "../ui/brand";
import { Button } from "../ui/button";
import { Dialog } from "../ui/dialog";
import { Failure } from "../ui/feedback";
import { Checkbox, plainOptions, SelectField, TextField } from "../ui/fields";
import { Preferences } from "../ui/preferences";

/** With `auto` the server asks each stand, the highest first. */
const STANDS = ["auto", "prod", "dev", "test"];

/** Signs out, asking first if that would lose work. */
export async function leave(): Promise<void> {
  if (await mayLeave()) signOut();
}

export function SignInPage() {
  return (
    <>
      <header class="top bare">
        <Preferences />
      </header>
      <main class="sign-in">
        <Brand />
        <div class="card stack">
          <div>
            <h1>{t.signIn.title}</h1>
            <p class="muted">{t.signIn.lead}</p>
          </div>
          <SignInForm />
        </div>
        <a href="licenses.txt">{t.signIn.licences}</a>
      </main>
    </>
  );
}

export function SignInAgain() {
  return (
    <Dialog title={t.signIn.again}>
      <p class="muted">{t.signIn.refused}</p>
      <SignInForm />
      <Button kind="quiet" onClick={leave}>
        {t.frame.signOut}
      </Button>
    </Dialog>
  );
}

function SignInForm() {
  const demo = useLoad(api.status, []).data?.demo_logins;
  const [typed, setTyped] = useState("");
  const [stand, setStand] = useState("auto");
  const [persistent, setPersistent] = useState(false);
  const action = useAction();
  const token = typed.trim().replace(/^Bearer\s+/i, "");
  const isJwt = token.startsWith("eyJ");

  function submit(event: Event): void {
    event.preventDefault();
    action.run(async () => {
      const { email, namespace } = await api.checkToken(token, stand);
      signIn({ token, email, namespace }, persistent);
    });
  }
  return (
    <form class="stack" onSubmit={submit}>
      <TextField
        label={demo ? t.signIn.tokenOrLogin : t.signIn.token}
        hint={demo ? t.signIn.demoHint : t.signIn.tokenHint}
        class={isJwt || token.startsWith("fc_key_") ? "masked" : undefined}
        required
        focused
        value={typed}
        onValue={setTyped}
      />
      {isJwt && <SelectField label={t.signIn.stand} value={stand} options={plainOptions(STANDS)} onValue={setStand} />}
      <Checkbox label={t.signIn.remember} checked={persistent} onValue={setPersistent} />
      <Failure error={action.error} />
      <Button kind="primary" submits busy={action.busy}>
        {t.signIn.submit}
      </Button>
    </form>
  );
}
