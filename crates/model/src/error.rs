//! The one error type of the API: a stable code, which fixes the status, and a sentence for the caller.

use std::fmt::{self, Display};

use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::resource::Amount;

const BUILD_FAILED: &str = "the build failed: ";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidInput,
    InvalidArchive,
    BuildFailed,
    LoadFailed,
    LanguageUnavailable,
    Unauthorized,
    Forbidden,
    QuotaExceeded,
    Suspended,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    AlreadyExists,
    Conflict,
    NotReady,
    PreconditionFailed,
    TooLarge,
    UnsupportedEncoding,
    RateLimited,
    QueueFull,
    Cancelled,
    Internal,
    FunctionError,
    #[strum(serialize = "upstream_unavailable")]
    Unreachable,
    #[strum(serialize = "function_timeout")]
    Timeout,
    Draining,
    MissedTick,
    StorageFull,
}

impl Code {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn status(self) -> u16 {
        match self {
            Self::InvalidInput | Self::InvalidArchive | Self::LanguageUnavailable => 400,
            Self::BuildFailed | Self::LoadFailed => 400,
            Self::Unauthorized => 401,
            Self::Forbidden | Self::QuotaExceeded | Self::Suspended => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::RequestTimeout => 408,
            Self::AlreadyExists | Self::Conflict | Self::NotReady => 409,
            Self::PreconditionFailed => 412,
            Self::TooLarge => 413,
            Self::UnsupportedEncoding => 415,
            Self::RateLimited | Self::QueueFull => 429,
            Self::Cancelled => 499,
            Self::Internal | Self::FunctionError => 500,
            Self::Unreachable | Self::Timeout => 502,
            Self::Draining | Self::MissedTick => 503,
            Self::StorageFull => 507,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl utoipa::PartialSchema for Code {
    fn schema() -> RefOr<Schema> {
        let names = <Self as strum::VariantNames>::VARIANTS.iter().copied();
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).into()
    }
}

impl utoipa::ToSchema for Code {}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    /// Shown to the caller, so it holds no path of the server and nothing of another tenant.
    pub message: String,
    pub detail: Option<Detail>,
}

/// Extra data in an error response.
#[derive(Clone, Debug)]
pub enum Detail {
    /// A build's output or a function's stack trace.
    Log(String),
    /// The methods that the path allows.
    Allow(String),
    /// Seconds.
    RetryAfter(u64),
    /// The request's field that is at fault.
    Field(String),
    /// A field, with the least and the most that it may be.
    Range(&'static str, u32, u32),
    /// The name of the quota that is used up, with its limit.
    Quota(&'static str, Amount),
    /// The most bytes that are allowed.
    SizeLimit(u64),
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None }
    }

    pub fn with(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message)
    }

    pub fn of_field(self, field: &str) -> Self {
        self.with(Detail::Field(field.into()))
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self::new(Code::Unauthorized, message)
    }

    /// The message is the same for a missing object and for another tenant's.
    pub fn not_found(what: &str, name: &str) -> Self {
        Self::new(Code::NotFound, format!("{what} {} not found", quoted(name)))
    }

    pub fn already_exists(what: &str, name: &str) -> Self {
        Self::new(Code::AlreadyExists, format!("{what} {} already exists", quoted(name)))
    }

    pub fn tenant_closed() -> Self {
        Self::new(Code::NotReady, "this tenant is being removed; try again shortly")
    }

    pub fn tenant_removed() -> Self {
        Self::new(Code::NotReady, "this tenant was removed; try again")
    }

    pub fn no_code(function: &str) -> Self {
        Self::new(Code::NotReady, format!("the function {} has no code yet", quoted(function)))
    }

    pub fn no_config() -> Self {
        Self::new(Code::Conflict, "the function's configuration is missing; deploy its code again")
    }

    pub fn draining() -> Self {
        Self::new(Code::Draining, "the server is shutting down").with(Detail::RetryAfter(1))
    }

    pub fn quota(resource: impl Display, limit: impl Display) -> Self {
        Self::new(Code::QuotaExceeded, format!("the quota {resource} is used up: its limit is {limit}"))
    }

    pub fn too_large(what: &str, limit: u64) -> Self {
        Self::new(Code::TooLarge, format!("{what} is over the limit of {}", size(limit))).with(Detail::SizeLimit(limit))
    }

    /// The message is the log's last line too, so that a stored log still has it.
    pub fn build_failed(cause: &str, log: &str) -> Self {
        let message = format!("{BUILD_FAILED}{cause}");
        let log = format!("{}\n{message}", log.trim_end()).trim_start().to_owned();
        Self::new(Code::BuildFailed, message).with(Detail::Log(log))
    }

    /// A build that cannot begin.
    pub fn build_refused(cause: impl AsRef<str>) -> Self {
        Self::build_failed(cause.as_ref(), "")
    }

    /// Its trace or build log. Empty if it has none.
    pub fn log(&self) -> &str {
        if let Some(Detail::Log(log)) = &self.detail { log } else { "" }
    }

    /// A dependency did not answer. The cause may hold addresses, so only the log gets it.
    pub fn unreachable(dependency: &str, cause: impl Display) -> Self {
        tracing::warn!(dependency, cause = format!("{cause:#}"), "a dependency cannot be reached");
        Self::new(Code::Unreachable, format!("{dependency} cannot be reached; try again shortly"))
    }

    /// A bug or a failure in the server. Only the log gets the cause.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(cause = format!("{cause:#}"), "internal error");
        Self::new(Code::Internal, "the server failed; its log has the cause")
    }

    pub fn storage_full() -> Self {
        Self::new(Code::StorageFull, "the server's disk is full; nothing was changed")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => Self::storage_full(),
            Err(error) => Self::internal(error),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

/// Why a version failed, from its stored log. Release 0.1.0 left the cause somewhere near the end.
pub fn failure_in(build_log: &str) -> String {
    let tail = build_log[build_log.ceil_char_boundary(build_log.len().saturating_sub(2000))..].trim();
    match tail.lines().last().filter(|line| line.starts_with(BUILD_FAILED)) {
        Some(line) => line.into(),
        None => format!("{BUILD_FAILED}{tail}"),
    }
}

/// A caller's text inside a message: escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(120)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}

/// A byte count in the largest binary unit that divides it.
pub fn size(bytes: u64) -> String {
    match [(1 << 30, "GB"), (1 << 20, "MB"), (1 << 10, "KB")]
        .into_iter()
        .find(|(unit, _)| bytes > 0 && bytes.is_multiple_of(*unit))
    {
        Some((unit, name)) => format!("{} {name}", bytes / unit),
        None => format!("{bytes} bytes"),
    }
}
