//! Embeds a shared struct in a body that has its own names for some of the fields.
//!
//! Use it as `#[serde(flatten, with = "V1")]` and `#[schema(schema_with = V1::schema_of::<T>)]`.

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error as _};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::{Object, RefOr, Schema};

pub struct Console;

impl Dialect for Console {
    const RENAMES: &[(&str, Option<&str>)] = &[];
}

pub struct V1;

impl Dialect for V1 {
    const RENAMES: &[(&str, Option<&str>)] = &[("timeout", Some("timeout_sec")), ("project", None)];
}

pub trait Dialect {
    /// A field's name in the struct, and in the body. `None` leaves it out.
    const RENAMES: &[(&str, Option<&str>)];

    fn name_in_body(field: &str) -> Option<String> {
        Self::RENAMES.iter().find(|(name, _)| *name == field).map_or(Some(field), |(_, new)| *new).map(Into::into)
    }

    fn name_in_struct(key: String) -> Option<String> {
        match Self::RENAMES.iter().find(|(_, new)| *new == Some(key.as_str())) {
            Some((name, _)) => Some((*name).into()),
            None => Self::RENAMES.iter().all(|(name, _)| *name != key).then_some(key),
        }
    }

    fn serialize<T: Serialize, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        let Value::Object(fields) = json!(value) else { unreachable!("a struct is an object") };
        serializer.collect_map(fields.into_iter().filter_map(|(name, value)| Some((Self::name_in_body(&name)?, value))))
    }

    /// An error names its field, which `flatten` alone would lose.
    fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        let body = Map::<String, Value>::deserialize(deserializer)?;
        let fields = body.into_iter().filter_map(|(key, value)| Some((Self::name_in_struct(key)?, value)));
        serde_path_to_error::deserialize(Value::Object(fields.collect())).map_err(|error| {
            match error.path().iter().next().and_then(|field| Self::name_in_body(&field.to_string())) {
                Some(key) => D::Error::custom(format!("{key}: {}", error.inner())),
                None => D::Error::custom(error.inner()),
            }
        })
    }

    fn schema_of<T: PartialSchema>() -> Object {
        let RefOr::T(Schema::Object(shared)) = T::schema() else { unreachable!("a struct is an object") };
        let mut object = Object::new();
        let properties = shared.properties.into_iter();
        object.properties =
            properties.filter_map(|(name, schema)| Some((Self::name_in_body(&name)?, schema))).collect();
        object.required = shared.required.iter().filter_map(|name| Self::name_in_body(name)).collect();
        object
    }
}
