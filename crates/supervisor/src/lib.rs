//! Runs one worker: its start, its calls, their logs and their deadlines. `docs/worker-protocol.md` has the protocol.
//!
//! ```text
//! worker -> exchange -> connection -> http1, fastcgi      a call and its answer
//!    `----> monitor --> calls -> events, progress         its log, its deadline and its end
//! function_socket -> worker_calls -> calls                its own requests, and which call makes each
//! ```
//!
//! It knows nothing of Kubernetes, SQL, tenants or the sandbox. Nothing that a worker sends is trusted.

mod body;
mod calls;
mod connection;
mod events;
mod exchange;
mod fastcgi;
mod function_socket;
mod http1;
pub mod libraries;
mod lineage;
mod load_failure;
mod log;
mod message;
mod monitor;
mod observer;
mod php_sessions;
mod process;
pub mod programs;
mod progress;
mod settings;
mod socket_file;
mod sockets;
mod vendor;
mod worker;
mod worker_calls;

pub use body::Body;
pub use calls::Permit;
pub use function_socket::{FunctionConnection, FunctionSocket, SOCKET_VARIABLE};
pub use http::header::{HeaderMap, HeaderName, HeaderValue};
pub use lineage::{CALL_HEADER, CALLERS_HEADER, TRACE_HEADERS};
pub use load_failure::{LoadBackoff, LoadFailure};
pub use log::Log;
pub use message::{
    Call, MALFORMED, REQUEST_ID, Response, TIMER_NAME, Upload, UploadKind, as_text, check_head, id_header,
};
pub use observer::{LateOutput, Observer};
pub use php_sessions::Sessions;
pub use process::Process;
pub use progress::{Progress, Report, failure, timed_out};
pub use settings::Settings;
pub use sockets::{Inherited, Sockets};
pub use worker::{UnloadedWorker, Worker};
pub use worker_calls::WorkerCalls;
