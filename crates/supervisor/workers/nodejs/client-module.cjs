// Lets a function's code find the client as `fission-console`, unless it has a package of that name.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const NAME = "fission-console";
const FILE = path.join(__dirname, "client.cjs");
const SOURCE = /\.([cm]?[jt]s|[jt]sx)$/;
const NOT_OWN = /^(node_modules$|\.)/;
const ANY_IMPORT = /\bimport\b|\bexport\b.*\bfrom\b/;
const CLIENT_IMPORT = /\b(from|import)[\s(]*["']fission-console["']/;

const loader = Object(Module);
const resolveFilename = loader._resolveFilename;
/** @type {(specifier: string, ...rest: unknown[]) => string} */
loader._resolveFilename = function (specifier, ...rest) {
  if (specifier !== NAME) return resolveFilename.call(this, specifier, ...rest);
  try {
    return resolveFilename.call(this, specifier, ...rest);
  } catch {
    return FILE;
  }
};

/** @type {(folder: string) => boolean} */
const importsClient = (folder) =>
  fs.readdirSync(folder, { withFileTypes: true }).some((entry) => {
    const file = path.join(folder, entry.name);
    if (entry.isDirectory()) return !NOT_OWN.test(entry.name) && importsClient(file);
    return entry.isFile() && SOURCE.test(file) && CLIENT_IMPORT.test(fs.readFileSync(file, "utf8"));
  });

/**
 * Does the same for `import`. That costs a thread, so only if the project's own code needs it.
 * @type {(root: string, entry: string) => boolean}
 */
function hookImports(root, entry) {
  if (!ANY_IMPORT.test(fs.readFileSync(entry, "utf8")) || !importsClient(root)) return false;
  const hook = `
    export async function resolve(specifier, context, next) {
      if (specifier !== "${NAME}") return next(specifier, context);
      try {
        return await next(specifier, context);
      } catch {
        return { url: ${JSON.stringify(pathToFileURL(FILE))}, shortCircuit: true };
      }
    }`;
  Module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
  return true;
}

module.exports = { hookImports };
