// A chat over WebSockets, with its page. A room is one process: `concurrency` is how many it holds,
// and `timeout` is how long a connection lasts before the page makes another.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { WebSocketServer } from "ws";

const MAX_MESSAGE_BYTES = 2000;
const MAX_BACKLOG_BYTES = 1 << 20;
const page = readFileSync(new URL("index.html", import.meta.url));

const server = createServer((request, response) => {
  if (request.url?.split("?")[0] !== "/") response.writeHead(404).end();
  else response.setHeader("content-type", "text/html; charset=utf-8").end(page);
});
const room = new WebSocketServer({ server, maxPayload: MAX_MESSAGE_BYTES });

/** @param {{ name: string, text: string }} message */
function broadcast(message) {
  for (const member of room.clients) {
    // One who does not read must not fill the room's memory.
    if (member.bufferedAmount > MAX_BACKLOG_BYTES) member.terminate();
    else member.send(JSON.stringify(message));
  }
}

room.on("connection", (member, request) => {
  const query = new URLSearchParams(request.url?.split("?")[1]);
  const name = query.get("name")?.slice(0, 30) || "guest";
  console.log(`${name} joined`);
  member.on("message", (text) => broadcast({ name, text: String(text) }));
  member.on("error", console.error);
});

server.listen(3000);
