//! `login` and `logout`. The token stays on this machine, in a file that only its user can read.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;

use crate::auth::Stand;
use crate::cli::client::{Api, Connection};
use crate::cli::input;
use crate::cli::output::{self, Format};
use crate::code::text;
use crate::outbound;
use crate::wire::SignedIn;

#[derive(clap::Args)]
pub struct Login {
    /// A demo login, such as dev-user-1. Leave it out to paste a JWT or a key unseen, or to pipe one in
    #[arg(value_name = "TOKEN")]
    login: Option<String>,
    /// The NUBES stand that issued the JWT: prod, dev or test. With auto, the server asks each, prod first
    #[arg(long, default_value = Stand::AUTO)]
    stand: String,
}

#[derive(clap::Args)]
pub struct Logout {}

impl Login {
    pub async fn run(self, connection: &Connection, format: Format) -> Result<()> {
        let (server, mut logins) = (connection.server()?, connection.logins()?);
        if outbound::is_cleartext(&server.parse()?) {
            output::warn(format!("{server} is not https, so the token crosses the network unencrypted"));
        }
        let ask = || input::unseen(&format!("Token, key or demo login for {server}"));
        let token = self.login.or(connection.given_token()).map_or_else(ask, Ok)?;
        let token = text::decode(token.as_bytes());
        let token = token.trim();
        ensure!(!token.is_empty(), "no token was given; on your own machine, try `fission-console login dev-user-1`");

        let credentials = json!({"token": token, "env": self.stand});
        let account: SignedIn =
            Api::new(server.clone(), None)?.write(Method::POST, "/console/api/auth", &credentials).await?;
        logins.tokens.insert(server.clone(), token.into());
        logins.current = Some(server.clone());
        let file = connection.save(&logins)?;
        // Not the email, which for a demo login is the token.
        format.show(&json!({"url": server, "namespace": account.namespace, "file": file.to_string_lossy()}), |_| {
            output::print(format!("Signed in to {server}; your namespace is {}.", account.namespace));
            output::print(format!("The token is saved in {}, which only you can read.", file.display()));
        });
        if connection.given_token().is_some_and(|given| given != token) {
            output::warn("CONSOLE_TOKEN is set, and other commands will use it in place of this login");
        }
        Ok(())
    }
}

impl Logout {
    pub fn run(self, connection: &Connection, format: Format) -> Result<()> {
        let (server, mut logins) = (connection.server()?, connection.logins()?);
        let forgotten = logins.tokens.remove(&server).is_some();
        if forgotten {
            logins.current.take_if(|current| *current == server);
            connection.save(&logins)?;
        }
        format.show(&json!({"url": server, "forgotten": forgotten}), |_| {
            output::print(format!(
                "{} token for {server}.",
                if forgotten { "Forgot the" } else { "There is no saved" }
            ));
        });
        Ok(())
    }
}
