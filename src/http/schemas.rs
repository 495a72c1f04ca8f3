//! OpenAPI schemas for what has no type of ours.

use utoipa::openapi::schema::{AnyOfBuilder, SchemaType};
use utoipa::openapi::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};

pub fn bytes() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String).format(Some(SchemaFormat::KnownFormat(KnownFormat::Binary)))
}

pub fn any_value() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::AnyValue)
}

/// A form's file. `openapi-python-client` needs the binary string; `openapi-typescript` takes a `Blob` only for a
/// schema with no type.
pub fn zip_file() -> Schema {
    Schema::AnyOf(AnyOfBuilder::new().description(Some("A zip.")).item(bytes()).item(any_value()).build())
}
