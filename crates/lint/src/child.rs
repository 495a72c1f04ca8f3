//! The process that the parsers run in, and the server's end of it.
//!
//! For each file the server writes a line of JSON, `[request, size]`, and that many bytes of source. The child
//! answers with a line of JSON, or dies; the next file then gets a new child.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use fission_console_code::Bundle;
use fission_console_model::error::{Result, size};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use crate::syntax::{self, CheckRequest, CheckResult, CompileRequest, Diagnostic};

/// What `ps` shows for the child.
const PROGRAM_NAME: &str = "fission-console";
const SUBCOMMAND: &str = "lint-child";
const FILE_LIMIT: u64 = 16 << 20;
const STACK_SIZE: usize = 64 << 20;
/// The stack included.
const MEMORY_LIMIT: u64 = 512 << 20;
const FILE_TIMEOUT: Duration = Duration::from_secs(15);
const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
enum Request {
    Check(CheckRequest),
    Compile(CompileRequest),
}

/// The body of the hidden `lint-child` subcommand.
pub fn child_main() -> ExitCode {
    // The CPU limit ends a child whose server was killed. Where a limit cannot be set, the deadline still holds.
    let limits = [(Resource::Data, MEMORY_LIMIT), (Resource::Cpu, ARCHIVE_TIMEOUT.as_secs()), (Resource::Core, 0)];
    for (resource, limit) in limits {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    match std::thread::Builder::new().stack_size(STACK_SIZE).spawn(serve_requests).map(|thread| thread.join()) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn serve_requests() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let (request, size): (Request, usize) = serde_json::from_str(&line)?;
        let mut source = vec![0; size];
        io::Read::read_exact(&mut input, &mut source)?;
        let answer = match request {
            Request::Check(request) => serde_json::to_string(&syntax::check(&request, &source)),
            Request::Compile(request) => serde_json::to_string(&syntax::compile(request, &source)),
        };
        writeln!(output, "{}", answer?)?;
        line.clear();
    }
    Ok(())
}

/// Parses the files of one archive, within that archive's time.
pub struct Parser {
    process: Option<Process>,
    deadline: Instant,
    python: Option<String>,
}

impl Parser {
    pub fn new(python: Option<String>) -> Self {
        Self { process: None, deadline: Instant::now() + ARCHIVE_TIMEOUT, python }
    }

    /// A crash or a timeout of the parser is a diagnostic. `Err` is for failures of the server.
    pub async fn check(&mut self, bundle: &Bundle, file: &str, symbol: &str) -> Result<CheckResult> {
        let request = CheckRequest { file: file.into(), symbol: symbol.into(), python: self.python.clone() };
        self.ask(bundle, file, Request::Check(request)).await
    }

    pub async fn compile(
        &mut self,
        bundle: &Bundle,
        file: &str,
        jsx_source: Option<&str>,
    ) -> Result<Result<String, Diagnostic>> {
        self.ask(
            bundle,
            file,
            Request::Compile(CompileRequest { file: file.into(), jsx_source: jsx_source.map(Into::into) }),
        )
        .await
    }

    async fn ask<T: DeserializeOwned>(
        &mut self,
        bundle: &Bundle,
        file: &str,
        request: Request,
    ) -> Result<Result<T, Diagnostic>> {
        let unchecked = |reason: &str| Ok(Err(Diagnostic::unchecked(reason)));
        if bundle.size_of(file) > Some(FILE_LIMIT) {
            return unchecked(&format!("it is larger than {}", size(FILE_LIMIT)));
        }
        if Instant::now() >= self.deadline {
            return unchecked(&out_of_time());
        }
        let (bundle, file) = (bundle.clone(), file.to_owned());
        let source = spawn_blocking(move || bundle.read(&file)).await??;
        let mut process = self.process.take().map_or_else(Process::start, Ok)?;
        match timeout_at(self.deadline.min(Instant::now() + FILE_TIMEOUT), process.ask(&request, &source)).await {
            Ok(Ok(answer)) => {
                self.process = Some(process);
                Ok(answer)
            }
            Ok(Err(_)) => unchecked(&process.cause_of_exit().await),
            Err(_) if Instant::now() >= self.deadline => unchecked(&out_of_time()),
            Err(_) => unchecked(&format!("parsing it took more than {} s", FILE_TIMEOUT.as_secs())),
        }
    }
}

fn out_of_time() -> String {
    format!("the archive's other files used up the time allowed, {} s", ARCHIVE_TIMEOUT.as_secs())
}

struct Process {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Killed when it is dropped.
    child: Child,
}

impl Process {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(own_program()?);
        command.arg0(PROGRAM_NAME).arg(SUBCOMMAND).env_clear().current_dir("/");
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { input, output: BufReader::new(output), child })
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: &Request, source: &[u8]) -> io::Result<T> {
        let head = serde_json::to_string(&(request, source.len()))? + "\n";
        self.input.write_all(head.as_bytes()).await?;
        self.input.write_all(source).await?;
        let mut line = String::new();
        self.output.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }

    /// The limit that it met. Its exit status is the same for both, so this reads what Rust's runtime printed.
    async fn cause_of_exit(mut self) -> String {
        self.child.start_kill().ok();
        let mut printed = String::new();
        if let Some(errors) = self.child.stderr.take() {
            errors.take(4096).read_to_string(&mut printed).await.ok();
        }
        if printed.contains("overflowed its stack") {
            format!("it is nested too deeply for the parser's stack of {}", size(STACK_SIZE as u64))
        } else if printed.contains("alloc") {
            format!("parsing it needs more than {} of memory", size(MEMORY_LIMIT))
        } else {
            format!("the parser stopped; it has {} of memory", size(MEMORY_LIMIT))
        }
    }
}

/// On Linux, the running program, even after an upgrade has replaced its file.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
