// Bundles app/ into dist/, which is committed and embedded in the server. The same sources give the same bytes.
//
//   node build.mjs [FOLDER]

import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const outdir = resolve(process.argv[2] ?? join(here, "dist"));

/**
 * Each file's text by its name. `app` and `typescript` are templates of their own, and the others are left by running one.
 * @param {string} folder
 */
function filesIn(folder) {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(
    (name) =>
      !/(^|\/)(app\/|typescript\/|\.|__pycache__|node_modules)/.test(name) && statSync(join(folder, name)).isFile(),
  );
  return Object.fromEntries(names.sort().map((name) => [name, readFileSync(join(folder, name), "utf8")]));
}

/** What a function can start from, by kind and language: the command line's templates, and two of the examples. */
function templates() {
  const [root, examples] = [join(here, "../templates"), join(here, "../../examples")];
  const languages = readdirSync(root).filter((name) => statSync(join(root, name)).isDirectory());
  /** @param {string} folder */
  const each = (folder) =>
    Object.fromEntries(languages.sort().map((name) => [name, filesIn(join(root, name, folder))]));
  return {
    handler: each("."),
    typescript: { nodejs: filesIn(join(root, "nodejs/typescript")) },
    app: each("app"),
    stream: { python: filesIn(join(examples, "python/token-stream")) },
    chat: { nodejs: filesIn(join(examples, "nodejs/chat")) },
  };
}

/**
 * The licence of each package that has a part in the bundle.
 * @param {string[]} inputs
 */
function notices(inputs) {
  const folders = inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []);
  const sections = [...new Set(folders)].sort().map((folder) => {
    const { name, version } = JSON.parse(readFileSync(join(here, folder, "package.json"), "utf8"));
    return `${name} ${version}\n\n${readFileSync(join(here, folder, "LICENSE"), "utf8").trim()}\n`;
  });
  return ["The web console includes these packages.\n", ...sections].join(`\n${"-".repeat(80)}\n\n`);
}

if (!process.argv[2]) rmSync(outdir, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: here,
  entryPoints: [
    { in: "app/main.tsx", out: "console" },
    { in: "app/styles/index.css", out: "console" },
  ],
  outdir,
  bundle: true,
  minify: true,
  lineLimit: 500,
  charset: "utf8",
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  loader: { ".woff2": "file" },
  assetNames: "[name]",
  define: { TEMPLATES: JSON.stringify(templates()) },
  banner: { js: "// Built by src/web/build.mjs. Third-party licences: licenses.txt" },
  legalComments: "none",
  metafile: true,
});
writeFileSync(join(outdir, "licenses.txt"), notices(Object.keys(metafile.inputs)));
for (const file of ["index.html", "icon.svg"]) copyFileSync(join(here, "app", file), join(outdir, file));
