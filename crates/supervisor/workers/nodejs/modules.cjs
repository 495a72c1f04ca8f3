// Imports the user's code, whether it is CommonJS or an ES module, on any supported Node.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");
const { hookImports } = require("./client-module.cjs");
const { HandlerError } = require("./errors.cjs");
const typescript = require("./typescript.cjs");

/**
 * @typedef {object} Config
 * @property {string} [revision]
 * @property {string} function_name
 * @property {string} file
 * @property {string} symbol
 * @property {boolean} [named_export]
 * @property {string} handler_style
 * @property {number} [concurrency]
 * @property {number} timeout_ms
 * @property {Record<string, string>} [env]
 */

// The names that the APIs' default entrypoints and most others end in.
const USUAL_EXPORTS = ["main", "handler", "handle", "default"];
const ESM_SYNTAX = /import statement|token 'export'|'import\.meta'|await is only valid/;

// Older Nodes take a `.js` file for CommonJS unless a package.json says otherwise.
const DETECT_MODULES = `
  import { readFileSync } from "node:fs";
  import { compileFunction } from "node:vm";
  export function load(url, context, next) {
    if (url.startsWith("file:") && url.endsWith(".js")) {
      try {
        compileFunction(readFileSync(new URL(url), "utf8").replace(/^\\uFEFF?#!/, "//"));
      } catch (error) {
        if (${ESM_SYNTAX}.test(error.message)) return next(url, { ...context, format: "module" });
      }
    }
    return next(url, context);
  }`;

// Node leaves a byte order mark in CommonJS source, where it would hide a shebang.
const prototype = /** @type {any} */ (Module.prototype);
const compile = prototype._compile;
prototype._compile = function (/** @type {string} */ source, /** @type {unknown[]} */ ...rest) {
  return compile.call(this, source.replace(/^\uFEFF/, ""), ...rest);
};

/**
 * The file's exports, then its default export, then that of a module that was compiled to CommonJS.
 * @type {(root: string, file: string, asMain: boolean) => Promise<any[]>}
 */
async function importFile(root, file, asMain) {
  const entry = path.join(root, file);
  if (!fs.existsSync(entry)) throw new HandlerError(`the entrypoint's file ${file} is missing`);
  if (asMain) process.argv[1] = entry;
  try {
    const exported = await importEither(root, entry, asMain);
    return [exported, exported?.default, exported?.default?.default];
  } catch (error) {
    throw withPlace(error);
  }
}

/** @type {(root: string, config: Config) => Promise<Function>} */
async function importHandler(root, { file, symbol, named_export: isNamed }) {
  const layers = await importFile(root, file, false);
  const named = layers.map((layer) => Object.hasOwn(Object(layer), symbol) && layer[symbol]);
  const handler = named.find(isFunction);
  const misplaced = () =>
    new HandlerError(`${file} exports an application: set handler_style to app`);
  // Express's application has a method named `handle`, which is no handler.
  if (isRequestListener(handler ?? layers.find(isFunction))) throw misplaced();
  if (handler && layers.some((layer) => layer?.handle === handler && isRequestListener(layer)))
    throw misplaced();
  if (handler) return handler;

  const byDefault = layers.find(isFunction);
  const functions = exportedFunctions(layers);
  const names = [...functions.keys()];
  const isAlone = [...functions.values()].every((other) => other === byDefault);
  const isMisspelt = names.some((name) => name.toLowerCase() === symbol.toLowerCase());
  // As on Fission, any bare word means the default export, provided that there is no other.
  const meansDefault =
    ["", byDefault?.name, ...USUAL_EXPORTS].includes(symbol) || (!isNamed && isAlone);
  if (byDefault && meansDefault && !isMisspelt) return byDefault;

  if ([...named, ...layers].some(isApplicationObject)) throw misplaced();
  const wanted = symbol ? `a function named ${symbol}` : "a function as its default export";
  if (byDefault) names.push(`a default function (entrypoint ${file})`);
  const offered =
    names.join(", ") || "no function. If it starts a server, set handler_style to app";
  throw new HandlerError(`${file} does not export ${wanted}; it exports ${offered}`);
}

/** @type {(value: unknown) => boolean} */
const isFunction = (value) => typeof value === "function";

/**
 * Express's application, or `(req, res) => res.end()`.
 * @type {(value: any) => boolean}
 */
function isRequestListener(value) {
  if (!isFunction(value)) return false;
  if (isFunction(value.use) && isFunction(value.handle)) return true;
  return /^[^(]*\(\s*req(?:uest)?\s*,\s*(res|response)\s*\).*\b\1\./s.test(String(value));
}

/** @type {(value: any) => boolean} */
const isApplicationObject = (value) =>
  typeof value === "object" && (isFunction(value?.fetch) || isFunction(value?.listen));

/** @type {(layers: any[]) => Map<string, unknown>} */
function exportedFunctions(layers) {
  const entries = layers.flatMap((layer) => Object.entries(layer ?? {}));
  return new Map(entries.filter(([name, value]) => name !== "default" && isFunction(value)));
}

/** @type {(root: string, entry: string, asMain: boolean) => Promise<any>} */
async function importEither(root, entry, asMain) {
  const compiled = typescript.EXTENSIONS.includes(path.extname(entry))
    ? typescript.prepare(root, entry)
    : undefined;
  const hasClientHook = hookImports(root, entry);
  try {
    // `require` may load an ES module, but would pass over the hook. This throws for one.
    if (hasClientHook && !compiled) vm.compileFunction(withoutShebang(entry));
    // Several times quicker than `import`.
    if (!entry.endsWith(".mjs") && !compiled?.needsHooks)
      return asMain ? requireAsMain(entry) : require(entry);
  } catch (error) {
    const { code, message } = Object(error);
    if (error instanceof SyntaxError && ESM_SYNTAX.test(message)) {
      Module.register?.(`data:text/javascript,${encodeURIComponent(DETECT_MODULES)}`);
    } else if (code !== "ERR_REQUIRE_ESM" && code !== "ERR_REQUIRE_ASYNC_MODULE") {
      throw error;
    }
  }
  compiled?.addHooks();
  return import(pathToFileURL(entry).href);
}

/** @param {string} file */
const withoutShebang = (file) => fs.readFileSync(file, "utf8").replace(/^\uFEFF?#!/, "//");

/**
 * Makes `require.main === module` hold in the file. Node's own way would not give an ES module's exports.
 * @type {(entry: string) => any}
 */
function requireAsMain(entry) {
  const main = new Module(entry);
  process.mainModule = main;
  require.cache[entry] = main;
  try {
    Object(main).load(entry);
  } catch (error) {
    delete require.cache[entry];
    throw error;
  }
  return main.exports;
}

/**
 * Adds the file and line that Node leaves out of the stack of an ES module's load error.
 * @type {(error: any) => unknown}
 */
function withPlace(error) {
  const missing = /^Cannot find \w+ '(.+)' imported from (.+)/.exec(error?.message);
  if (missing && fs.existsSync(missing[2])) {
    const lines = fs.readFileSync(missing[2], "utf8").split("\n");
    const name = path.basename(missing[1]);
    const index = lines.findIndex((line) => /\b(import|from)\b/.test(line) && line.includes(name));
    if (index >= 0) error.stack += `\n    at ${missing[2]}:${index + 1}`;
  } else if (error instanceof SyntaxError && error.stack?.startsWith("SyntaxError")) {
    try {
      // Node keeps the place aside, and writes it into an error that leaves a script.
      vm.runInNewContext("throw error", { error }, { filename: __filename });
    } catch {
      return error;
    }
  }
  return error;
}

module.exports = { importFile, importHandler, isFunction };
