//! Applications, streams and calls that share a process.

mod go;
mod history;
mod hosts;
mod nodejs;
mod php;
mod python;
mod ruby;
mod settings;
