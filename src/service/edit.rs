//! The changes that one request asks of a function, and which of them an existing function refuses.

use super::submitted_code::SubmittedCode;
use crate::error::{Error, Result};
use crate::model::{EnvChanges, FunctionChanges, FunctionName, Language, SecretChanges};
use crate::translate::{FunctionView, RouteChanges};

#[derive(Clone, Default)]
pub struct Edit {
    /// An update may repeat the function's name, and no more.
    pub name: Option<FunctionName>,
    /// The same holds for its Environment's name, unless the language changes with it.
    pub environment: Option<String>,
    pub changes: FunctionChanges,
    /// `Some` gives the function a route if it has none.
    pub route: Option<RouteChanges>,
    pub source: Option<SubmittedCode>,
}

impl Edit {
    /// No change, but whether a version is loaded before it takes traffic.
    pub fn checked(check: bool) -> Self {
        Self { changes: FunctionChanges { check: Some(check), ..FunctionChanges::default() }, ..Self::default() }
    }

    /// Drops values that are unchanged, since tools send back all that they read, and refuses what cannot change.
    pub(super) fn normalize(&mut self, function: &FunctionView, current_language: Option<Language>) -> Result<()> {
        if self.name.as_ref().is_some_and(|name| name.as_str() != function.name) {
            return Err(Error::invalid("a function's name cannot be changed; create another function"));
        }
        let changes = &mut self.changes;
        if self.environment.as_ref().is_some_and(|name| {
            *name != function.environment() && changes.language.is_none_or(|language| language.environment() != *name)
        }) {
            return Err(Error::invalid("a function's environment cannot be changed; it follows the language"));
        }
        changes.language.take_if(|language| Some(*language) == current_language);
        if let Some(language) = changes.language {
            if function.package.is_some() {
                return Err(Error::invalid(
                    "a function that has code cannot change its language; create another function",
                ));
            }
            changes.runtime.get_or_insert(language.to_string());
        }
        changes.check_on_failure(&function.name)?;
        changes.check_for(changes.language.or(current_language))?;
        if self.source.is_some() {
            return Ok(());
        }
        changes.memory_mb.take_if(|megabytes| *megabytes == function.settings.memory_mb);
        changes.handler_style.take_if(|style| *style == function.settings.handler_style);
        changes.packaging.take_if(|packaging| *packaging == function.settings.packaging);
        changes.concurrency.take_if(|calls| changes.handler_style.is_none() && *calls == function.settings.concurrency);
        let sets_variables = changes.env_vars.as_ref().is_some_and(EnvChanges::sets_any)
            || changes.secrets.as_ref().is_some_and(SecretChanges::sets_any);
        if function.is_foreign()
            && !function.has_own_environment()
            && (sets_variables
                || changes.handler_style.is_some()
                || changes.concurrency.is_some()
                || changes.packaging.is_some())
        {
            return Err(Error::invalid(
                "this function was deployed by another tool; update its code here first, then set env_vars, secrets, handler_style, concurrency or packaging",
            ));
        }
        Ok(())
    }
}
