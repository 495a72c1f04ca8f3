// Reading an answer's body as it arrives.

/** A stream may have no end, and the page holds all of it. */
export const MAX_BODY_BYTES = 64 * 1024 * 1024;
const PROGRESS_MS = 100;

export interface Body {
  /** `stopped` by the user, `cut` by the server or the network, or `tooLong` for the page. */
  state: "arriving" | "whole" | "stopped" | "cut" | "tooLong";
  bytes: Blob;
  /** `null` if it is not UTF-8. */
  text: string | null;
}

/** `onProgress` hears of new bytes a few times a second, and never of a body that comes at once. */
export async function readBody(
  response: Response,
  signal: AbortSignal,
  onProgress: (body: Body) => void,
): Promise<Body> {
  const type = response.headers.get("Content-Type") ?? "";
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let body: Body = { state: "arriving", bytes: new Blob([], { type }), text: "" };
  const unread: Uint8Array<ArrayBuffer>[] = [];

  function advance(state: Body["state"]): Body {
    const chunks = unread.splice(0);
    body = {
      state,
      bytes: new Blob([body.bytes, ...chunks], { type }),
      text: extended(body.text, decoder, chunks, state === "whole"),
    };
    return body;
  }

  let shown = false;
  const timer = setInterval(() => {
    if (unread.length > 0 || !shown) onProgress(advance("arriving"));
    shown = true;
  }, PROGRESS_MS);
  try {
    const reader = response.body?.getReader();
    for (let size = 0; size <= MAX_BODY_BYTES; ) {
      const chunk = (await reader?.read())?.value;
      if (!chunk) return advance("whole");
      unread.push(chunk);
      size += chunk.length;
    }
    await reader?.cancel();
    return advance("tooLong");
  } catch {
    return advance(signal.aborted ? "stopped" : "cut");
  } finally {
    clearInterval(timer);
  }
}

/** A character may be split between chunks, so only the whole body must end in a whole one. */
function extended(text: string | null, decoder: TextDecoder, chunks: Uint8Array[], isEnd: boolean): string | null {
  if (text === null) return null;
  try {
    const more = chunks.map((chunk) => decoder.decode(chunk, { stream: true })).join("");
    return text + more + (isEnd ? decoder.decode() : "");
  } catch {
    return null;
  }
}
