import type { FunctionDetail } from "../../api/types";

export interface TabProps {
  fn: FunctionDetail;
  reload: () => Promise<void>;
}
