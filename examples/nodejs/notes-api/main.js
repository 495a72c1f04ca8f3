// An Express application that also runs with `node main.js`. Its notes last as long as its process.
const { randomUUID } = require("node:crypto");
const express = require("express");

/** @type {Map<string, { id: string, text: string }>} */
const notes = new Map();
const app = express().use(express.json());

app.get("/notes", (_request, response) => {
  response.json([...notes.values()]);
});

app.post("/notes", (request, response) => {
  const text = request.body?.text;
  if (typeof text !== "string" || !text) {
    response.status(422).json({ error: "text must be a string that is not empty" });
    return;
  }
  const note = { id: randomUUID(), text };
  notes.set(note.id, note);
  // `baseUrl` is the function's route, so the address is right wherever it is deployed.
  response.status(201).location(`${request.baseUrl}/notes/${note.id}`).json(note);
});

app.get("/notes/:id", (request, response) => {
  const note = notes.get(request.params.id);
  if (note) response.json(note);
  else response.status(404).json({ error: "no such note" });
});

app.delete("/notes/:id", (request, response) => {
  response.sendStatus(notes.delete(request.params.id) ? 204 : 404);
});

app.listen(3000);
