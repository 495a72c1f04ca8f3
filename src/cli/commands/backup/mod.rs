//! `export` and `import`.

mod export;
mod import;
mod outcomes;
mod plan;

pub use export::Export;
pub use import::Import;
