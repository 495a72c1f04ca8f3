//! The body of a request that changes a function.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::HandlerStyle;

/// What is `None` stays as it is.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Changes {
    pub description: Option<String>,
    pub project: Option<String>,
    /// For a function with no code. A [`Deployable`] has its own.
    pub entrypoint: Option<String>,
    pub handler_style: Option<HandlerStyle>,
    pub route: Option<String>,
    pub methods: Option<Vec<String>>,
    /// Of every door.
    pub public: Option<bool>,
    pub public_route: Option<bool>,
    pub timeout: Option<u32>,
    pub memory_mb: Option<u32>,
    /// Empty removes it.
    pub ttl: Option<String>,
    /// Only those that change. `None` removes one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env_vars: BTreeMap<String, Option<String>>,
}

impl Changes {
    pub fn to_json(&self) -> Value {
        let Value::Object(mut fields) = json!(self) else { unreachable!("a struct is an object") };
        fields.retain(|_, value| !value.is_null());
        fields.into()
    }
}
