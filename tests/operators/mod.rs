//! What an operator needs to sell the service.

mod audit;
mod backup;
mod guide;
mod monitoring;
mod requests;
mod services;
mod tenants;
mod traces;
mod usage;

use crate::cli::Shell;
use crate::support::*;

fn path_of(user: &Client) -> String {
    format!("/v1/admin/tenants/{}", user.namespace())
}

/// The operator's change to a tenant, which must succeed.
async fn change(server: &Server, user: &Client, changes: Value) -> Value {
    server.admin().patch(&path_of(user)).json(changes).await.expect(200).json()
}

/// For the commands that take the server's settings.
fn shell_on(data_dir: &std::path::Path) -> Shell {
    Shell::with([("CONSOLE_DATA_DIR", data_dir.display().to_string())])
}
