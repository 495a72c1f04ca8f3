//! Applications, streams and calls that share a process.

mod go;
mod history;
mod hosts;
mod load_check;
mod nodejs;
mod php;
mod proxy;
mod python;
mod ruby;
mod scheduling;
mod settings;
