//! What `import` has to change for a function to be as it was exported. It deletes no trigger and no code.

use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};

use crate::auth::prefix_of;
use crate::cli::client::{Changes, variable_changes};
use crate::cli::export_format::SavedFunction;
use crate::model::Ttl;

/// An import rounds a TTL up to a minute, and it starts after any build.
const TTL_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

pub struct Plan {
    pub code: bool,
    pub changes: Changes,
    /// Whether the route is to be enabled.
    pub route_enabled: Option<bool>,
    /// Names, as are `schedules`.
    pub http_triggers: Vec<String>,
    pub schedules: Vec<String>,
}

impl Plan {
    /// `deployed` is the server's function, as it would be exported.
    pub fn new(saved: &SavedFunction, deployed: &SavedFunction, files_differ: bool) -> Result<Self> {
        let changes_kind = saved.settings.handler_style.is_app() != deployed.settings.handler_style.is_app();
        let code = saved.source_type.is_some()
            && (files_differ || changes_kind || saved.settings.entrypoint != deployed.settings.entrypoint);
        let has_no_code = saved.source_type.or(deployed.source_type).is_none();
        let (route, deployed_route) = (saved.route.as_ref(), deployed.route.as_ref());
        let path = route.map(|route| replace_prefix(&route.path, &saved.namespace, &deployed.namespace));
        let mut function = saved.settings.changes_from(&deployed.settings);
        // With code, the entrypoint is deployed as part of it.
        function.entrypoint.take_if(|_| !has_no_code);
        function.ttl = ttl_change(saved.settings.expires_at, deployed.settings.expires_at)?;
        function.env_vars = variable_changes(&saved.env_vars, &deployed.env_vars)?;
        let changes = Changes {
            function,
            route: path.filter(|path| deployed_route.is_none_or(|deployed| deployed.path != *path)),
            methods: route
                .map(|route| route.methods.clone())
                // They may follow the style, so they are named when that changes.
                .filter(|methods| changes_kind || deployed_route.is_none_or(|deployed| deployed.methods != *methods)),
        };
        let triggers = saved.http_triggers.iter().filter(|(name, on)| deployed.http_triggers.get(*name) != Some(on));
        let schedules = saved.schedules.iter().filter(|(name, fields)| deployed.schedules.get(*name) != Some(fields));
        Ok(Self {
            code,
            changes,
            // A new route is enabled.
            route_enabled: route
                .map(|route| route.enabled)
                .filter(|on| *on != deployed_route.is_none_or(|route| route.enabled)),
            http_triggers: triggers.map(|(name, _)| name.clone()).collect(),
            schedules: schedules.map(|(name, _)| name.clone()).collect(),
        })
    }

    /// What differs, by name alone, since values may be secrets.
    pub fn differences(&self) -> Vec<String> {
        let code = self.code.then(|| "code".to_owned());
        code.into_iter()
            .chain(self.changes.names())
            .chain(self.route_enabled.map(|_| "whether its route is enabled".into()))
            .chain(self.http_triggers.iter().map(|name| format!("trigger {name}")))
            .chain(self.schedules.iter().map(|name| format!("schedule {name}")))
            .collect()
    }
}

/// The route as the tenant of this namespace has it: a leading `/<old prefix>` becomes its own.
fn replace_prefix(route: &str, old: &str, namespace: &str) -> String {
    let rest = prefix_of(old).and_then(|prefix| route.strip_prefix('/')?.strip_prefix(prefix));
    match (rest, prefix_of(namespace)) {
        (Some(rest), Some(prefix)) if rest.is_empty() || rest.starts_with('/') => format!("/{prefix}{rest}"),
        _ => route.into(),
    }
}

/// The API takes a TTL in whole minutes, and no date.
fn ttl_change(saved: Option<DateTime<Utc>>, deployed: Option<DateTime<Utc>>) -> Result<Option<Option<Ttl>>> {
    Ok(match (saved, deployed) {
        (None, None) => None,
        (None, Some(_)) => Some(None),
        (Some(saved), Some(deployed)) if (deployed - saved).abs() <= TTL_TOLERANCE => None,
        (Some(end), _) => {
            let minutes = ((end - Utc::now()).num_seconds().max(1) + 59) / 60;
            Some(Some(format!("{minutes}m").parse::<Ttl>().context("ttl")?))
        }
    })
}
