//! A version as a container image.
//!
//! ```text
//! recipe --> a build context, for any builder
//!    `-----> image (a runtime image, and the recipe's layers) --> registry, archive
//! ```
//!
//! It knows nothing of tenants, engines or records.

mod archive;
mod image;
mod recipe;
mod registry;
mod runtime;
mod settings;

pub use archive::Archive;
pub use image::Image;
pub use oci_client::Reference;
pub use recipe::{Built, Context, Recipe};
pub use registry::Registry;
pub use settings::{ImageSettings, RegistryAccess};
