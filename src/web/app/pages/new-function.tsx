// A new function from a language's template.

import { useState } from "preact/hooks";
import { api } from "../api";
import type { Language } from "../api/types";
import { languageOptions, template } from "../lib/languages";
import { freeName } from "../lib/names";
import { go } from "../lib/router";
import { t } from "../text";
import { FormDialog } from "../ui/dialog";
import { NameField, Segments, TextField } from "../ui/fields";
import { callOnOpen } from "./function/test-call";

interface Props {
  first: Language;
  languages: Language[];
  taken: string[];
  onClose: () => void;
}

export function NewFunction({ first, languages, taken, onClose }: Props) {
  const [language, setLanguage] = useState(first);
  const [typed, setTyped] = useState<string>();
  const [ttl, setTtl] = useState("");
  const name = typed ?? freeName(`hello-${language}`, taken);

  async function create(): Promise<void> {
    await api.createFunction(name, language, template(language), ttl.trim());
    callOnOpen(name);
    go("functions", name);
  }
  return (
    <FormDialog title={t.create.title} verb={t.common.create} onSubmit={create} onClose={onClose}>
      <Segments label={t.common.language} value={language} options={languageOptions(languages)} onValue={setLanguage} />
      <NameField focused value={name} onValue={setTyped} />
      <TextField
        label={t.settings.ttl}
        hint={t.settings.ttlHint}
        placeholder={t.settings.forever}
        value={ttl}
        onValue={setTtl}
      />
      {language === "go" && <p class="muted">{t.create.compiles}</p>}
    </FormDialog>
  );
}
