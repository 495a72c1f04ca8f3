//! `secrets`. A value is never an argument, which other users and the shell's history would see.

use anyhow::{Result, ensure};

use crate::cli::client::{Api, Changes, function_path, secret_changes};
use crate::cli::input;
use crate::cli::output::{self, Format};
use crate::model::is_identifier;
use crate::wire::FunctionDetail;

#[derive(clap::Args)]
pub struct Secrets {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set a secret to what you type at a prompt, or to standard input less its last line end
    Set {
        /// The function
        function: String,
        /// The variable that the function finds it in, such as API_KEY
        name: String,
        /// Caught here, since the usual error would print it.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the names of a function's secrets
    #[command(visible_alias = "ls")]
    List {
        /// The function
        function: String,
    },
    /// Remove secrets
    #[command(visible_alias = "rm")]
    Remove {
        /// The function
        function: String,
        /// The secrets
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
}

impl Secrets {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action {
            Action::Set { function, name, value } => {
                ensure!(
                    value.is_empty() && !name.contains('='),
                    "give only the secret's name. Its value comes from a prompt or from standard input, since other \
                     users and your shell's history see arguments"
                );
                ensure!(is_identifier(&name), "a secret's name must be letters, digits and \"_\", with no digit first");
                // A misspelt function is found before the value is typed.
                names_of(api, &function).await?;
                let text = input::unseen(&format!("{name} of {function}"))?;
                let value = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
                ensure!(
                    !value.is_empty(),
                    "no value was given; to remove the secret, use `fission-console secrets remove`"
                );
                let now = change(api, &function, [(name.clone(), Some(value.into()))]).await?;
                format.show(&now, |_| output::note(format!("Set the secret {name} of {function}")));
            }
            Action::List { function } => format.show(&names_of(api, &function).await?, |names| {
                if names.is_empty() {
                    output::note(format!("No secrets yet. Try: fission-console secrets set {function} API_KEY"));
                }
                names.iter().for_each(output::print);
            }),
            Action::Remove { function, names } => {
                let present = names_of(api, &function).await?;
                for name in &names {
                    ensure!(present.contains(name), "{function} has no secret {name}, so nothing was removed");
                }
                let now = change(api, &function, names.iter().map(|name| (name.clone(), None))).await?;
                format.show(&now, |_| output::note(format!("Removed {} from {function}", names.join(", "))));
            }
        }
        Ok(())
    }
}

async fn names_of(api: &Api, function: &str) -> Result<Vec<String>> {
    Ok(api.get::<FunctionDetail>(&function_path(function, "")).await?.secrets)
}

/// Returns the names that the function has afterwards.
async fn change(
    api: &Api,
    function: &str,
    secrets: impl IntoIterator<Item = (String, Option<String>)>,
) -> Result<Vec<String>> {
    let mut changes = Changes::default();
    changes.function.secrets = secret_changes(secrets.into_iter().collect())?;
    Ok(api.change(function, &changes).await?.secrets)
}
