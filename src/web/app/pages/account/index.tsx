// The tenant's usage, keys and audit, and the notice of its suspension.

import { useState } from "preact/hooks";
import { api } from "../../api";
import { dateTime } from "../../lib/format";
import { POLL_MS, useLoad } from "../../lib/hooks";
import { t } from "../../text";
import { Notice } from "../../ui/feedback";
import { Segments } from "../../ui/fields";
import { Audit } from "./audit";
import { Keys } from "./keys";
import { Usage } from "./usage";

export function AccountPage() {
  const [part, setPart] = useState<"usage" | "keys" | "audit">("usage");
  return (
    <div class="page">
      <header class="toolbar">
        <h1>{t.sections.account}</h1>
        <Segments
          label={t.sections.account}
          value={part}
          options={[
            ["usage", t.usage.title],
            ["keys", t.keys.title],
            ["audit", t.audit.title],
          ]}
          onValue={setPart}
        />
      </header>
      {part === "usage" && <Usage />}
      {part === "keys" && <Keys />}
      {part === "audit" && <Audit />}
    </div>
  );
}

export function SuspensionNotice() {
  const suspension = useLoad(api.account, [], () => POLL_MS).data?.suspension;
  if (!suspension) return null;
  return (
    <div class="suspension">
      <Notice tone="bad">
        <strong>{t.suspension.since(dateTime(suspension.since))}</strong>
        <p>{suspension.reason}</p>
        <p class="muted">{t.suspension.text}</p>
      </Notice>
    </div>
  );
}
