// A new function from a template.

import { useState } from "preact/hooks";
import { createFromTemplate } from "../api/create";
import type { Language } from "../api/types";
import { languageOptions } from "../lib/languages";
import { freeName } from "../lib/names";
import { go } from "../lib/router";
import { hasTemplate, TEMPLATE_KINDS, type TemplateKind, template } from "../lib/templates";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { Checkbox, NameField, Segments, SelectField, TextField } from "../ui/fields";
import { callOnOpen } from "./function/test-call";

interface Props {
  first: Language;
  languages: Language[];
  taken: string[];
  onClose: () => void;
}

export function NewFunction({ first, languages, taken, onClose }: Props) {
  const [kind, setKind] = useState<TemplateKind>("handler");
  const [preferred, setPreferred] = useState(first);
  const [typed, setTyped] = useState<string>();
  const [ttl, setTtl] = useState("");
  const [isPublic, setPublic] = useState(false);
  const languagesOf = (kind: TemplateKind): Language[] => languages.filter((each) => hasTemplate(kind, each));
  const offered = languagesOf(kind);
  const language = offered.includes(preferred) ? preferred : (offered[0] ?? preferred);
  const chosen = template(kind, language);
  const name = typed ?? freeName(chosen.name, taken);

  async function create(): Promise<void> {
    await createFromTemplate({ name, language, ttl: ttl.trim(), public: chosen.isApp && isPublic }, chosen);
    callOnOpen(name, chosen.request);
    go("functions", name);
  }
  return (
    <FormDialog title={t.create.title} verb={t.common.create} onSubmit={create} onClose={onClose}>
      <SelectField
        label={t.create.template}
        hint={t.create.hints[kind]}
        value={kind}
        options={TEMPLATE_KINDS.filter((each) => languagesOf(each).length > 0).map((each) => [
          each,
          t.create.kinds[each],
        ])}
        onValue={setKind}
      />
      <Segments label={t.common.language} value={language} options={languageOptions(offered)} onValue={setPreferred} />
      <NameField focused value={name} onValue={setTyped} />
      <TextField
        label={t.settings.ttl}
        hint={t.settings.ttlHint}
        placeholder={t.settings.forever}
        value={ttl}
        onValue={setTtl}
      />
      {chosen.isApp && (
        <Checkbox label={t.settings.public} hint={t.create.publicHint} checked={isPublic} onValue={setPublic} />
      )}
      {language === "go" && <p class="muted">{t.create.compiles}</p>}
    </FormDialog>
  );
}
