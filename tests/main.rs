//! Black-box tests: the real server, over HTTP. `docs/testing.md` says how to aim them at either engine.

mod support;

mod a_minute_long;
mod console;
mod server;
