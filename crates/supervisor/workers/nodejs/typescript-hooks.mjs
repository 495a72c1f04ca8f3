// Has `import` load the project's TypeScript, as typescript.cjs has `require` do. Node runs this in a thread.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { extname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import typescript from "./typescript.cjs";

/** @type {ReturnType<typeof typescript.resolver>} */
let findOwn;
/** Whether the project has Node's rules for ES modules, and not those of code that is compiled to CommonJS. */
let isOfModules = false;

/** @param {string} root */
export function initialize(root) {
  findOwn = typescript.resolver(root);
  isOfModules = typescript.readSettings(root, "package.json").type === "module";
}

/** @type {import("node:module").ResolveHook} */
export async function resolve(specifier, context, next) {
  if (!context.parentURL?.startsWith("file:")) return next(specifier, context);
  const importer = fileURLToPath(context.parentURL);
  const own = findOwn(specifier, importer);
  let found;
  try {
    found = await next(own ? pathToFileURL(own).href : specifier, context);
  } catch (error) {
    try {
      // Such as `lodash/get`, which only `require` finds with no extension.
      found = await next(pathToFileURL(createRequire(importer).resolve(specifier)).href, context);
    } catch {
      throw error;
    }
  }
  const isPlain =
    typescript.EXTENSIONS.includes(extname(importer)) && !context.importAttributes?.type;
  if (!isPlain || !mayHideNames(found)) return found;
  const code = readFileSync(importer, "utf8");
  // The compiler prints each import on a line of its own.
  const imports = code
    .split("\n")
    .filter((line) => line.endsWith(` from ${JSON.stringify(specifier)};`));
  if (imports.length === 0) return found;
  const source = withNames(found.url, namesUsed(imports, code));
  return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
}

/**
 * Node finds only some of a CommonJS module's names, and none of a JSON file's.
 * @param {import("node:module").ResolveFnOutput} found
 */
function mayHideNames({ url, format }) {
  if (!url.startsWith("file:")) return false;
  if (url.includes("/node_modules/")) return format !== "module";
  const file = fileURLToPath(url);
  if (!typescript.EXTENSIONS.includes(extname(file)))
    return format === "commonjs" || extname(file) === ".json";
  const source = readFileSync(file, "utf8");
  return !typescript.isModule(source) || source.includes("\nexport default module.exports;\n");
}

/** @type {(imports: string[], source: string) => string[]} */
function namesUsed(imports, source) {
  const names = imports.flatMap((line) => {
    const all = /^import .*\* as ([\w$]+)/.exec(line)?.[1].replaceAll("$", "\\$");
    const found = all
      ? source.matchAll(new RegExp(`(?<![\\w$])${all}\\.([\\w$]+)`, "g"))
      : line.matchAll(/(?:\{|,(?=.*\})) ([\w$]+)/g);
    return [...found].map(([, name]) => name);
  });
  return [...new Set(names)].filter((name) => name !== "default" && !/^\d/.test(name));
}

/**
 * A module that exports all of the one at `url`, and these names of it too.
 * @type {(url: string, names: string[]) => string}
 */
function withNames(url, names) {
  const from = `from ${JSON.stringify(url)};`;
  const isCompiled = !isOfModules && 'all.default?.__esModule && "default" in all.default';
  const named = names.map(
    (name) =>
      `const $${name} = "${name}" in all ? all.${name} : all.default?.${name}; export { $${name} as ${name} };`,
  );
  return `import * as all ${from} export * ${from} export default ${isCompiled} ? all.default.default : all.default; ${named.join(" ")}`;
}

/** @type {import("node:module").LoadHook} */
export function load(url, context, next) {
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (extname(file) === ".json" && !context.importAttributes?.type) {
    const source = `export default JSON.parse(${JSON.stringify(readFileSync(file, "utf8").trim())});`;
    return { format: "module", source, shortCircuit: true };
  }
  if (!typescript.EXTENSIONS.includes(extname(file))) return next(url, context);
  const source = readFileSync(file, "utf8");
  // With no source, `require` loads it.
  if (!typescript.isModule(source)) return { format: "commonjs", shortCircuit: true };
  return { format: "module", source, shortCircuit: true };
}
