// Zips, since lint and multi-file deploys take nothing else.

import { strFromU8, strToU8, type UnzipFileFilter, unzipSync, type Zippable, zipSync } from "fflate";

/** New text by file name; `null` removes the file. */
export type Changes = ReadonlyMap<string, string | null>;

const UNIX = 3;
const [FILE, LINK, TYPE_BITS] = [0o100644, 0o120000, 0o170000];
/** Stored and Deflate, which are all that fflate reads. */
const METHODS = [0, 8];

export function pack(files: Iterable<readonly [string, Uint8Array]>, modes = new Map<string, number>()): Blob {
  const entries: Zippable = {};
  for (const [name, bytes] of files) {
    entries[name] = [bytes, { os: UNIX, attrs: (modes.get(name) ?? FILE) * 0x10000 }];
  }
  return new Blob([zipSync(entries) as Uint8Array<ArrayBuffer>]);
}

/** Inflates only the files that `wanted` accepts. `readable` is false for a method that only the server reads. */
export async function unpack(
  zip: Blob,
  wanted: (name: string, size: number, readable: boolean) => boolean,
): Promise<Map<string, Uint8Array>> {
  const bytes = new Uint8Array(await zip.arrayBuffer());
  const filter: UnzipFileFilter = (file) => wanted(file.name, file.originalSize, METHODS.includes(file.compression));
  return new Map(Object.entries(unzipSync(bytes, { filter })));
}

/** None if it is not a zip, which the server will say better. */
export async function namesIn(zip: Blob): Promise<string[]> {
  const names: string[] = [];
  await unpack(zip, (name) => {
    names.push(name);
    return false;
  }).catch(() => undefined);
  return names;
}

/** A zip from the server with `changes` made. Every other file keeps its bytes, and each its executable bit. A link stays one, unless it is edited. */
export async function withChanges(zip: Blob | undefined, changes: Changes): Promise<Blob> {
  const files = zip ? await unpack(zip, () => true) : new Map<string, Uint8Array>();
  const modes = zip ? modesIn(await zip.arrayBuffer()) : new Map<string, number>();
  for (const [name, text] of changes) {
    if (text === null) files.delete(name);
    else files.set(name, strToU8(text));
    if (((modes.get(name) ?? FILE) & TYPE_BITS) === LINK) modes.delete(name);
  }
  return pack(files, modes);
}

/** fflate reads no modes, so this walks the central directory. The server's zips end in no comment. */
function modesIn(zip: ArrayBuffer): Map<string, number> {
  const [END_LENGTH, ENTRY_LENGTH, ENTRY_SIGNATURE] = [22, 46, 0x02014b50];
  const view = new DataView(zip);
  const short = (at: number): number => view.getUint16(at, true);
  const modes = new Map<string, number>();
  let at = view.getUint32(zip.byteLength - END_LENGTH + 16, true);
  while (view.getUint32(at, true) === ENTRY_SIGNATURE) {
    const [name, extra, comment, mode] = [short(at + 28), short(at + 30), short(at + 32), short(at + 40)];
    if (mode) modes.set(strFromU8(new Uint8Array(zip, at + ENTRY_LENGTH, name)), mode);
    at += ENTRY_LENGTH + name + extra + comment;
  }
  return modes;
}
