//! Concurrent changes: none is lost, and none undoes another unasked.

mod conditional;
mod linearizable;
mod model;
mod races;
mod rollback;

use crate::support::*;
use crate::v1::{column, deploy, settled, upload};

/// Python with two entrypoints, `main.a` and `main.b`. Each answers with `code`, its own name and three variables.
fn two_entrypoints(code: impl std::fmt::Display) -> String {
    let handler = |name| {
        format!(
            "def {name}(event, context):\n    return ' '.join(['{code}', '{name}'] + [os.getenv(key, '0') for key in 'XYZ'])\n"
        )
    };
    format!("import os\n{}{}", handler("a"), handler("b"))
}

async fn create_with_two_entrypoints(user: &Client, name: &str) {
    user.create_with(name, Python, &two_entrypoints(0), json!({"entrypoint": "main.a"})).await;
}
