//! What a build is on both engines: each language's script, and the files and variables that it starts with.
//!
//! An engine lays those out, runs the script with `sh`, and packs the project's folder as the script left it.

mod cause;
mod go;
mod installers;
mod log;

use std::collections::{BTreeMap, BTreeSet};

pub use cause::failure;
pub use go::{GO_SETTINGS, overlay as go_overlay};
pub use installers::COMPOSER_SETTINGS;
pub use log::{BuildLog, LogTail};

use super::relay::{Relay, Variables};
use crate::code::{Bundle, Packed};
use crate::error::Result;
use crate::model::{Language, Secrets};
use crate::supervisor::programs::GO_PROGRAM;

const UV: &str = "0.14.0";
/// The last that runs on Node 18 and 20.
const PNPM: &str = "10.34.10";
const YARN: &str = "1.22.22";

pub struct Build {
    pub language: Language,
    pub input: Bundle,
    /// The script's variables, from the project's plan.
    pub steps: BTreeMap<&'static str, String>,
    /// The variables that the project's registry settings name.
    pub registry_variables: BTreeSet<String>,
    /// The function's secrets among them.
    pub secrets: Secrets,
    /// The Go handler's name.
    pub symbol: String,
    /// For a rebuild, the old output. The new one gets the same versions of its Go modules.
    pub replaces: Option<Bundle>,
    /// Filled as the script prints.
    pub log: BuildLog,
}

/// What the script starts with.
pub struct Workspace {
    pub project: Bundle,
    /// Its home folder, which has the script as [`Workspace::SCRIPT`].
    pub home: Bundle,
    pub variables: Variables,
}

impl Workspace {
    pub const SCRIPT: &str = "build.sh";
}

impl Build {
    /// `variables` are the operator's, as `relay` has rewritten them. Blocks.
    pub fn workspace(&self, mut variables: Variables, relay: &Relay) -> Result<Workspace> {
        let script = [include_str!("common.sh"), script(self.language)].concat();
        let mut home: Vec<_> = installers::settings_files(self.language, &mut variables);
        home.push((Workspace::SCRIPT, script.into()));
        home.push(("secrets.sh", self.secrets_script().into()));
        let mut project = relay.rewrite_lock_files(&self.input)?;
        let mut own = vec![("OUR_UV", UV), ("OUR_PNPM", PNPM), ("OUR_YARN", YARN)];
        if self.language == Language::Go {
            project = Bundle::from_files(go::overlay(&self.input, &self.symbol)?)?.merged(&project)?;
            own = GO_SETTINGS.into_iter().chain([("PROGRAM", GO_PROGRAM)]).collect();
            if let Some((old, program)) = self.replaces.as_ref().and_then(|old| Some((old, old.names().first()?))) {
                home.push(("old-program", old.read(program)?));
            }
        }
        let steps = self.steps.iter().map(|(name, value)| (*name, value.as_str()));
        variables.extend(own.into_iter().chain(steps).map(|(name, value)| (name.into(), value.into())));
        Ok(Workspace { project, home: Bundle::from_files(home)?, variables })
    }

    /// Exports the secrets. As variables they would also reach the sandbox's own programs, and could have no line break.
    fn secrets_script(&self) -> String {
        let line = |name: &String| match self.secrets.as_map().get(name) {
            Some(value) => format!("export {name}='{}'\n", value.replace('\'', r"'\''")),
            None => format!("note_if_unset {name}\n"),
        };
        self.registry_variables.iter().map(line).collect()
    }

    /// The files that the script left, with a line in the log for each link that could not be kept.
    pub fn result(&self, Packed { files, dropped_links }: Packed) -> Bundle {
        for name in dropped_links {
            self.log.push(format!("The link {name} leads outside the project, and is left out.\n").as_bytes());
        }
        files
    }
}

/// The package managers that `setup` brings, as pip and npm take them. A script fetches one that it lacks.
pub fn tools(language: Language) -> Vec<String> {
    match language {
        Language::Python => vec![format!("uv=={UV}")],
        Language::Nodejs => vec![format!("pnpm@{PNPM}"), format!("yarn@{YARN}")],
        Language::Go | Language::Php | Language::Ruby => Vec::new(),
    }
}

fn script(language: Language) -> &'static str {
    match language {
        Language::Python => include_str!("python.sh"),
        Language::Nodejs => include_str!("nodejs.sh"),
        Language::Go => include_str!("go.sh"),
        Language::Php => include_str!("php.sh"),
        Language::Ruby => include_str!("ruby.sh"),
    }
}
