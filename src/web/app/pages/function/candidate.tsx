// Running a version beside the active one.

import { useState } from "preact/hooks";
import { api } from "../../api";
import { t } from "../../text";
import { FormDialog } from "../../ui/dialog";
import { TextField } from "../../ui/fields";
import { confirmIfCodeChanged } from "./newer-code";
import type { TabProps } from "./tab";

export function CandidateForm({ fn, reload, version, onClose }: TabProps & { version: string; onClose: () => void }) {
  const present = fn.candidate?.version === version ? fn.candidate : undefined;
  const [percent, setPercent] = useState(String(present?.percent ?? 0));
  async function submit(check: boolean): Promise<void> {
    await confirmIfCodeChanged(fn, (latest) => api.setCandidate(latest, { version, percent: Number(percent), check }));
    await reload();
  }
  return (
    <FormDialog title={t.candidate.title(version)} verb={t.common.save} onSubmit={submit} onClose={onClose}>
      <p class="muted">{t.candidate.lead}</p>
      {fn.candidate && !present && <p>{t.candidate.replaces(fn.candidate.version)}</p>}
      <TextField
        numeric
        required
        focused
        min={0}
        max={100}
        label={t.candidate.percent}
        hint={t.candidate.percentHint}
        value={percent}
        onValue={setPercent}
      />
    </FormDialog>
  );
}
