// Asking before a change replaces code that the user has not seen.

import { onLatest } from "../../api/latest";
import type { FunctionDetail } from "../../api/types";
import { t } from "../../text";
import { ask } from "../../ui/dialog";

/** The version in `latest` that `seen` neither ran nor was building. */
function newerVersion(seen: FunctionDetail, latest: FunctionDetail): string | undefined {
  const versions = (fn: FunctionDetail): string[] =>
    [fn.pending_version, fn.version].filter((version) => version !== null);
  return versions(latest).find((version) => latest.id !== seen.id || !versions(seen).includes(version));
}

/** Runs `change`, asking first if other code was deployed after `seen` was read. False if the user declines. */
export function overSeenCode(
  seen: FunctionDetail,
  change: (latest: FunctionDetail) => Promise<unknown>,
): Promise<boolean> {
  let known = seen;
  return onLatest(seen.name, async (latest) => {
    const newer = newerVersion(known, latest);
    if (newer && !(await ask(t.conflicts.newerCode(newer), t.conflicts.newerCodeText, t.common.proceed))) return false;
    known = latest;
    await change(latest);
    return true;
  });
}
