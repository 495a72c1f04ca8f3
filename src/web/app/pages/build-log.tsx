// What a function's build has printed so far.

import { api } from "../api";
import { BUSY_POLL_MS, useLoad, useSettled } from "../lib/hooks";
import { Output } from "../ui/values";

/** Most deploys have ended by then, and need no request. */
const DELAY_MS = 500;

export function BuildLog({ name, deploying }: { name: string; deploying: boolean }) {
  const isSlow = useSettled(deploying, DELAY_MS);
  return deploying && isSlow ? <Printed name={name} /> : null;
}

function Printed({ name }: { name: string }) {
  const { data } = useLoad(
    () => api.runningBuild(name),
    [name],
    () => BUSY_POLL_MS,
  );
  return data?.log ? <Output growing text={data.log} /> : null;
}
