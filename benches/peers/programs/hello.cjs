// The framework's own server, started here because its command cannot be kept to loopback.
const functions = require("@google-cloud/functions-framework");
const { getTestServer } = require("@google-cloud/functions-framework/testing");

functions.http("hello", (_request, response) => response.send("hello world"));
getTestServer("hello").listen(Number(process.argv[2]), "127.0.0.1");
