// Loads a provided library, or the project's own version of it.
"use strict";

const { HandlerError } = require("./errors.cjs");
const { loaded } = require("./events.cjs");

const provided = process.env.CONSOLE_LIBRARIES;
delete process.env.CONSOLE_LIBRARIES;

/** @type {(name: string, user: string) => any} */
function requireLibrary(name, user) {
  let file;
  try {
    file = require.resolve(name, { paths: provided ? [loaded.root, provided] : [loaded.root] });
  } catch {
    throw new HandlerError(
      `${user} needs ${name}: run \`fission-console setup\` on the server, or list it in package.json`,
    );
  }
  return require(file);
}

module.exports = { requireLibrary };
