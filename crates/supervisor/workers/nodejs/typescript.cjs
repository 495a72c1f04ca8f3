// Loads TypeScript's files. The deploy has compiled them in place, so only their names are still TypeScript's.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");

const EXTENSIONS = [".ts", ".tsx", ".mts", ".cts"];
/** An import that Node's own rules may not find. The compiler prints each on a line of its own. */
const IMPORT = /^import (?!.*["']node:)|^export .* from "|\bimport\(/m;

/** @param {string} file */
const isFile = (file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile();

/** @param {string} source what the deploy made of a file */
const isModule = (source) => source.slice(0, source.indexOf("\n")).endsWith("// module");

/**
 * The file that TypeScript's tools take a path for: `a.js` may mean `a.ts`, and `a` a folder's index.
 * @type {(given: string, importer: string) => string | undefined}
 */
function findFile(given, importer) {
  const endings = [...EXTENSIONS, ".js", ".mjs", ".cjs", ".json"];
  const sources = [given.replace(/\.([cm]?)js$/, ".$1ts"), given.replace(/\.jsx?$/, ".tsx")];
  const candidates = [
    // Beside its source, `a.js` is what a compiler once left.
    ...(EXTENSIONS.includes(path.extname(importer)) ? [] : [given]),
    ...sources.filter((source) => source !== given),
    given,
    ...endings.map((ending) => given + ending),
    ...endings.map((ending) => path.join(given, `index${ending}`)),
  ];
  return candidates.find(isFile);
}

/**
 * A settings file, which may have comments and trailing commas, as JavaScript may.
 * @type {(root: string, name: string) => any}
 */
function readSettings(root, name) {
  const file = path.join(root, name);
  return new Function(
    `return (${(isFile(file) && fs.readFileSync(file, "utf8").trim()) || "{}"}\n)`,
  )();
}

/** @type {(patterns: object, specifier: string) => string[]} */
const mapped = (patterns, specifier) =>
  Object.entries(patterns).flatMap(([pattern, value]) => {
    const targets = [value].flat().filter((target) => typeof target === "string");
    const [start, end] = pattern.split("*");
    if (end === undefined) return specifier === start ? targets : [];
    if (!specifier.startsWith(start) || !specifier.endsWith(end)) return [];
    const middle = specifier.slice(start.length, specifier.length - end.length);
    return targets.map((target) => target.replace("*", () => middle));
  });

/**
 * The file for a relative specifier, or for one that tsconfig.json or `imports` in package.json maps.
 * @type {(root: string) => (specifier: string, importer: string) => string | undefined}
 */
function resolver(root) {
  const { baseUrl, paths = {} } = readSettings(root, "tsconfig.json").compilerOptions ?? {};
  const { imports = {} } = readSettings(root, "package.json");
  return (specifier, importer) => {
    if (importer.includes("/node_modules/") || Module.isBuiltin(specifier)) return undefined;
    const fromBase = [...mapped(paths, specifier), ...(baseUrl ? [specifier] : [])];
    const files = /^\.\.?(\/|$)/.test(specifier)
      ? [path.resolve(importer, "..", specifier)]
      : [
          ...fromBase.map((target) => path.resolve(root, baseUrl ?? ".", target)),
          ...mapped(imports, specifier).map((target) => path.resolve(root, target)),
        ];
    return files.map((file) => findFile(file, importer)).find(Boolean);
  };
}

/**
 * Has `require` load the project's TypeScript.
 * @type {(root: string, entry: string) => {needsHooks: boolean, addHooks: () => void}}
 */
function prepare(root, entry) {
  process.setSourceMapsEnabled(true);
  const [loader, resolve] = [Object(Module), resolver(root)];
  for (const extension of EXTENSIONS) {
    loader._extensions[extension] = (/** @type {any} */ module, /** @type {string} */ file) =>
      module._compile(fs.readFileSync(file, "utf8"), file);
  }
  const resolveFilename = loader._resolveFilename;
  /** @type {(specifier: string, parent: any, ...rest: unknown[]) => string} */
  loader._resolveFilename = function (specifier, parent, ...rest) {
    const isOwn = parent?.filename?.startsWith(`${root}/`);
    const found = isOwn && resolve(specifier, parent.filename);
    return resolveFilename.call(this, found || specifier, parent, ...rest);
  };
  const source = fs.readFileSync(entry, "utf8");
  const hooks = pathToFileURL(path.join(__dirname, "typescript-hooks.mjs"));
  // Hooks are for `import`, and cost a thread.
  return {
    needsHooks: IMPORT.test(source),
    addHooks: () => Module.register(hooks, { data: root }),
  };
}

module.exports = { EXTENSIONS, isModule, prepare, readSettings, resolver };
