// Loads a provided library, or the project's own version of it. The provided ones lie above its folder.
"use strict";

const { HandlerError } = require("./errors.cjs");
const { loaded } = require("./events.cjs");

/** @type {(name: string, user: string) => any} */
function requireLibrary(name, user) {
  let file;
  try {
    file = require.resolve(name, { paths: [loaded.root] });
  } catch {
    throw new HandlerError(
      `${user} needs ${name}: list it in package.json, or with the local engine run \`fission-console setup\``,
    );
  }
  return require(file);
}

module.exports = { requireLibrary };
