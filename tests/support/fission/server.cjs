// Stands in for the server of Fission's Node image, for a handler that takes a callback:
// server.cjs CODE FUNCTION_NAME
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");

const [code, functionName] = process.argv.slice(2);
os.hostname = () => process.env.HOSTNAME;

const files = [".js", ".mjs", ".cjs"].map((ending) => path.join(code, functionName + ending));
const handler = require(files.find(fs.existsSync));

const server = http.createServer((request, response) => {
  handler({ request, response }, (status, body) => response.writeHead(status).end(body));
});
server.listen(0, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${server.address().port}`));
