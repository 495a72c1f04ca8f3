//! Runs one worker: its start, its calls, their logs and their deadlines. `docs/worker-protocol.md` has the protocol.
//!
//! ```text
//! worker -> exchange -> connection -> http1, fastcgi      a call and its answer
//!    `----> monitor --> calls -> events, progress         its log, its deadline and its end
//! function_socket -> lineage ---> calls                   its own requests, and which call makes each
//! ```
//!
//! It knows nothing of Kubernetes, SQL, tenants or the sandbox. Nothing that a worker sends is trusted.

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
mod process;
pub mod programs;
mod progress;
mod vendor;
mod worker;

pub use fastcgi::Sessions;
pub use function_socket::{FunctionConnection, FunctionSocket, SOCKET_VARIABLE};
pub use http::header::{HeaderMap, HeaderName, HeaderValue};
pub use lineage::{CALL_HEADER, CALLERS_HEADER, TRACE_HEADERS, WorkerCalls};
pub use load_failure::{LoadBackoff, LoadFailure};
pub use log::Log;
pub use message::{
    Body, Call, MALFORMED, REQUEST_ID, Response, TIMER_NAME, Upload, UploadKind, as_text, check_head, id_header,
};
pub use process::{Inherited, Process, Sockets};
pub use progress::{Progress, Report, failure, timed_out};
pub use worker::{LateOutput, Observer, Permit, Settings, UnloadedWorker, Worker};
