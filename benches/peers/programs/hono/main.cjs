const { Hono } = require("hono");

const app = new Hono();
app.get("/", (context) => context.text("hello world"));
module.exports = app;
