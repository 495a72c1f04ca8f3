// An Express application. Express is provided; a version in package.json would win.
const express = require("express");

const app = express();
app.use(express.json());

app.all("/", (request, response) => {
  const name = request.body?.name ?? "world";
  console.log(`greeting ${name}`); // What you print is this call's log.
  response.json({ message: `Hello, ${name}!` });
});

app.get("/items/:id", (request, response) => {
  response.json({ id: request.params.id });
});

module.exports = app;
