// Asking before a change replaces code that the user has not viewed.

import { onLatest } from "../../api/latest";
import type { FunctionDetail } from "../../api/types";
import { t } from "../../text";
import { ask } from "../../ui/dialog";

/** The version in `latest` that `loaded` neither ran nor was building. */
function newerVersion(loaded: FunctionDetail, latest: FunctionDetail): string | undefined {
  const versions = (fn: FunctionDetail): string[] =>
    [fn.pending_version, fn.version, fn.candidate?.version ?? null].filter((version) => version !== null);
  return versions(latest).find((version) => latest.id !== loaded.id || !versions(loaded).includes(version));
}

/** Runs `change`, asking first if other code was deployed after `loaded` was read. False if the user declines. */
export function confirmIfCodeChanged(
  loaded: FunctionDetail,
  change: (latest: FunctionDetail) => Promise<unknown>,
): Promise<boolean> {
  let known = loaded;
  return onLatest(loaded.name, async (latest) => {
    const newer = newerVersion(known, latest);
    if (newer && !(await ask(t.conflicts.newerCode(newer), t.conflicts.newerCodeText, t.common.proceed))) return false;
    known = latest;
    await change(latest);
    return true;
  });
}
