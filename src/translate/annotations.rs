//! Our own labels and annotations on Fission's objects. They are a stored format: see `docs/stored-formats.md`.

use chrono::{DateTime, SecondsFormat, Utc};
use kube::core::ObjectMeta;
use sha2::{Digest, Sha256};

/// The value of [`FORMAT`] that this version of the server writes.
pub const FORMAT_VERSION: u32 = 1;

/// Label, with the value [`MANAGER`], on everything that we made.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "fission-console";
/// Label on a function's Packages, Secrets and triggers: its name.
pub const FUNCTION: &str = "fission-console/function";
/// Label on an HTTPTrigger: [`stem_label`] of its route's stem.
pub const STEM: &str = "fission-console/stem";

/// The key of the worker's configuration in a function's Secret.
pub const CONFIG_KEY: &str = "config.json";

/// One annotation.
#[derive(Clone, Copy)]
pub struct Annotation(pub &'static str);

pub const FORMAT: Annotation = Annotation("fission-console/format");
pub const ID: Annotation = Annotation("fission-console/id");
/// In microseconds since 1970. Kubernetes counts whole seconds, which cannot put a list in order.
pub const MADE_AT: Annotation = Annotation("fission-console/made-at");
pub const UPDATED_AT: Annotation = Annotation("fission-console/updated-at");

// On a Function.
pub const LANGUAGE: Annotation = Annotation("fission-console/language");
pub const RUNTIME: Annotation = Annotation("fission-console/runtime");
/// The Environment that it was created in, if that is not one of ours.
pub const ENVIRONMENT: Annotation = Annotation("fission-console/environment");
pub const DESCRIPTION: Annotation = Annotation("fission-console/description");
pub const PROJECT: Annotation = Annotation("fission-console/project");
pub const ENTRYPOINT: Annotation = Annotation("fission-console/entrypoint");
pub const HANDLER_STYLE: Annotation = Annotation("fission-console/handler-style");
/// The style where none is named: of a function that has no code yet, and of versions that were stored without one.
pub const DEFAULT_STYLE: Annotation = Annotation("fission-console/default-handler-style");
/// Absent for `package`.
pub const PACKAGING: Annotation = Annotation("fission-console/packaging");
/// Absent while it follows the style.
pub const CONCURRENCY: Annotation = Annotation("fission-console/concurrency");
pub const SOURCE_TYPE: Annotation = Annotation("fission-console/source-type");
pub const ARCHIVE_FILENAME: Annotation = Annotation("fission-console/archive-filename");
pub const VERSION: Annotation = Annotation("fission-console/version");
/// The format of its Package. Absent for the first.
pub const BUILD_FORMAT: Annotation = Annotation("fission-console/build-format");
/// The interpreter's version, if its dependencies run on no other.
pub const BUILT_FOR: Annotation = Annotation("fission-console/built-for");
/// The versions that served before the active one and were not rolled back from, oldest first.
pub const EARLIER_VERSIONS: Annotation = Annotation("fission-console/earlier-versions");
/// The uploads that were accepted and have not become active, in their order.
pub const UPLOADS: Annotation = Annotation("fission-console/uploads");
/// As JSON. See `candidate.rs`.
pub const CANDIDATE: Annotation = Annotation("fission-console/candidate");
pub const REVISION: Annotation = Annotation("fission-console/revision");
pub const MEMORY_MB: Annotation = Annotation("fission-console/memory-mb");
pub const EXPIRES_AT: Annotation = Annotation("fission-console/expires-at");
/// The time up to which suspensions have been added to [`EXPIRES_AT`].
pub const TTL_PAUSED_UNTIL: Annotation = Annotation("fission-console/ttl-paused-until");
/// The name of the function that handles its failed jobs and scheduled calls.
pub const ON_FAILURE: Annotation = Annotation("fission-console/on-failure");
pub const PUBLIC_ROUTE: Annotation = Annotation("fission-console/public");

// On a trigger.
pub const DISABLED: Annotation = Annotation("fission-console/disabled");
pub const ROUTE: Annotation = Annotation("fission-console/route");
/// Present while the route's methods follow the style: those that it takes for a handler, with commas.
pub const HANDLER_METHODS: Annotation = Annotation("fission-console/handler-methods");
pub const OPENS_INVOKE: Annotation = Annotation("fission-console/opens-invoke");
pub const CRON: Annotation = Annotation("fission-console/cron");
pub const SUBPATH: Annotation = Annotation("fission-console/subpath");
/// JSON text.
pub const EVENT: Annotation = Annotation("fission-console/event");
pub const RETRIES: Annotation = Annotation("fission-console/retries");
/// In place of `spec.cron`, for a schedule that only the server may fire. Absent while it is paused.
pub const SERVER_CRON: Annotation = Annotation("fission-console/server-cron");

// The Fission engine's own.
/// Label on a tenant's Namespace: its route prefix.
pub const PREFIX: &str = "fission-console/prefix";
/// Label on a tenant's Namespace that is being removed: when it was closed, in seconds since 1970.
pub const CLOSED_AT: &str = "fission-console/closed-at";
/// Label on an object that only the engine uses: `archive`, `build`, `candidate`, `check` or `ticks`.
pub const ROLE: &str = "fission-console/role";
/// Label on an object that is in no list: it has a [`ROLE`], or is unfinished, retired or being deleted.
pub const HIDDEN: &str = "fission-console/hidden";
/// Label on a Function that runs in a pool: the name of its Environment.
pub const POOL: &str = "fission-console/pool";
/// The [`ROLE`] of a load check's objects.
pub const CHECK: &str = "check";
/// The [`ROLE`] of a candidate's objects. The local engine has these too.
pub const CANDIDATE_ROLE: &str = "candidate";
pub const OWNER_KIND: Annotation = Annotation("fission-console/owner-kind");
pub const OWNER_HASH: Annotation = Annotation("fission-console/owner-hash");
pub const STAND: Annotation = Annotation("fission-console/stand");
/// As JSON.
pub const PROFILE: Annotation = Annotation("fission-console/profile");
pub const LAST_SEEN: Annotation = Annotation("fission-console/last-seen");
/// A digest of the settings that a Namespace or an Environment was last provisioned with.
pub const PROVISIONED: Annotation = Annotation("fission-console/furnished");
/// On a Function whose create has not been committed.
pub const UNFINISHED: Annotation = Annotation("fission-console/unfinished");
/// On an Environment that has given up its spare pods: how many it had.
pub const PARKED: Annotation = Annotation("fission-console/parked");
/// On the ConfigMap of a time trigger: each tick up to this time has been fired, or reported as missed.
pub const HANDLED_UNTIL: Annotation = Annotation("fission-console/handled-until");
/// Likewise, while a call runs: the time by which its end must be known.
pub const RUNNING_UNTIL: Annotation = Annotation("fission-console/running-until");
pub const RETIRED_AT: Annotation = Annotation("fission-console/retired-at");
pub const ARCHIVE_URL: Annotation = Annotation("fission-console/archive-url");
pub const ARCHIVE_SHA256: Annotation = Annotation("fission-console/archive-sha256");

impl Annotation {
    pub fn get(self, meta: &ObjectMeta) -> Option<&str> {
        meta.annotations.as_ref()?.get(self.0).map(String::as_str)
    }

    pub fn parse<T: std::str::FromStr>(self, meta: &ObjectMeta) -> Option<T> {
        self.get(meta)?.parse().ok()
    }

    pub fn numbers(self, meta: &ObjectMeta) -> Option<Vec<u32>> {
        Some(self.get(meta)?.split(',').filter_map(|number| number.parse().ok()).collect())
    }

    pub fn is_set(self, meta: &ObjectMeta) -> bool {
        self.get(meta) == Some("true")
    }

    /// `None` removes it.
    pub fn set(self, meta: &mut ObjectMeta, value: Option<impl ToString>) {
        let annotations = meta.annotations.get_or_insert_default();
        match value {
            Some(value) => annotations.insert(self.0.into(), value.to_string()),
            None => annotations.remove(self.0),
        };
    }

    pub fn set_numbers(self, meta: &mut ObjectMeta, numbers: &[u32]) {
        self.set(meta, Some(numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",")));
    }

    pub fn set_flag(self, meta: &mut ObjectMeta, on: bool) {
        self.set(meta, on.then_some(true));
    }

    pub fn set_time(self, meta: &mut ObjectMeta, time: Option<DateTime<Utc>>) {
        self.set(meta, time.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true)));
    }
}

/// The metadata of a new object of ours.
pub fn managed(namespace: &str, name: &str, function: Option<&str>) -> ObjectMeta {
    let labels = [(MANAGED_BY, Some(MANAGER)), (FUNCTION, function)];
    let mut meta = ObjectMeta {
        name: Some(name.into()),
        namespace: Some(namespace.into()),
        labels: Some(labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect()),
        ..ObjectMeta::default()
    };
    FORMAT.set(&mut meta, Some(FORMAT_VERSION));
    meta
}

/// Our annotations, in the order of their names.
pub fn ours(meta: &ObjectMeta) -> impl Iterator<Item = (&String, &String)> {
    meta.annotations.iter().flatten().filter(|(name, _)| name.starts_with("fission-console/"))
}

pub fn is_managed(meta: &ObjectMeta) -> bool {
    label(meta, MANAGED_BY) == Some(MANAGER)
}

pub fn is_candidate(meta: &ObjectMeta) -> bool {
    label(meta, ROLE) == Some(CANDIDATE_ROLE)
}

pub fn is_check(meta: &ObjectMeta) -> bool {
    label(meta, ROLE) == Some(CHECK)
}

pub fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

/// A label cannot hold a path.
pub fn stem_label(stem: &str) -> String {
    hex::encode(&Sha256::digest(stem)[..8])
}

pub fn set_label(meta: &mut ObjectMeta, key: &str, value: &str) {
    meta.labels.get_or_insert_default().insert(key.into(), value.into());
}

pub fn created_at(meta: &ObjectMeta) -> DateTime<Utc> {
    meta.creation_timestamp
        .as_ref()
        .map(|time| time.0.as_second())
        // It has not been stored yet.
        .or_else(|| Some(MADE_AT.parse::<i64>(meta)? / 1_000_000))
        .and_then(|seconds| DateTime::from_timestamp(seconds, 0))
        .unwrap_or_default()
}

/// As [`created_at`], but finer.
pub fn made_at(meta: &ObjectMeta) -> DateTime<Utc> {
    MADE_AT.parse(meta).and_then(DateTime::from_timestamp_micros).unwrap_or_else(|| created_at(meta))
}
