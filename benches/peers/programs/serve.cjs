// Serves an Express or Hono application on a Unix socket: node serve.cjs <file> <socket>
const { createServer } = require("node:http");

const [file, socket] = process.argv.slice(2);
const app = require(file);
const listener = typeof app === "function" ? app : require("@hono/node-server").getRequestListener(app.fetch);
// nginx keeps its connections between rounds.
createServer({ keepAliveTimeout: 0 }, listener).listen(socket);
