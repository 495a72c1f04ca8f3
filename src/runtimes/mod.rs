//! The programs that run users' handlers, embedded in the binary.
//!
//! Each language's folder holds its calling rules, and two thin entry points: a worker for the
//! local engine, and an adapter that runs inside Fission's stock server. Both speak
//! `docs/worker-protocol.md`.

mod golang;

pub use golang::{GoTarget, go_files, go_overlay};

use crate::code::entrypoint::RESERVED_PREFIX;
use crate::model::Language;

/// Files, as their path and text.
pub type Files = &'static [(&'static str, &'static str)];

/// A language's worker files and adapter files; both include the rules.
macro_rules! programs {
    ($folder:literal, rules: [$($rules:literal),*], worker: [$($worker:literal),*], adapter: [$($adapter:literal),*]) => {
        Programs {
            worker: programs!($folder, "", $($rules,)* $($worker,)*),
            adapter: programs!($folder, "0-console/", $($rules,)* $($adapter,)*),
        }
    };
    ($folder:literal, $prefix:literal, $($name:literal,)*) => {
        &[$((concat!($prefix, $name), include_str!(concat!($folder, "/", $name)))),*]
    };
}

struct Programs {
    worker: Files,
    adapter: Files,
}

fn programs(language: Language) -> Programs {
    match language {
        Language::Python => programs! {
            "python",
            rules: [
                "answers.py", "context.py", "flask_bridge.py", "frames.py", "function.py", "lambda_result.py",
                "modules.py"
            ],
            worker: ["start.py", "worker.py"],
            adapter: ["adapter.py"]
        },
        Language::Nodejs => programs! {
            "nodejs",
            rules: [
                "answers.cjs", "frames.cjs", "function.cjs", "modules.cjs", "request.cjs", "response.cjs",
                "results.cjs"
            ],
            worker: ["worker.cjs"],
            adapter: ["adapter.cjs"]
        },
        Language::Ruby => programs! {
            "ruby",
            rules: [
                "answers.rb", "context.rb", "frames.rb", "function.rb", "lambda_result.rb", "loader.rb", "outline.rb",
                "selection.rb", "syntax.rb", "tokens.rb"
            ],
            worker: ["worker.rb"],
            adapter: ["adapter.rb"]
        },
        // This adapter runs the worker as a child process.
        Language::Php => programs! {
            "php",
            rules: [
                "Answers.php", "Bom.php", "Frame.php", "Handler.php", "Immutable.php", "LambdaResult.php",
                "Logger.php", "Message.php", "Request.php", "Response.php", "Script.php", "Stream.php", "Uri.php",
                "autoload.php", "worker.php"
            ],
            worker: [],
            adapter: ["Adapter.php", "Process.php", "entry.php"]
        },
        Language::Go => Programs { worker: &[], adapter: &[] },
    }
}

/// The local worker, to be written to one folder. Go's is compiled in: see [`go_files`].
pub fn worker_files(language: Language) -> Files {
    programs(language).worker
}

/// The interpreter's arguments, to start the worker that lies in `folder`.
pub fn worker_args(language: Language, folder: &str) -> Vec<String> {
    let (options, script): (&[&str], _) = match language {
        Language::Python => (&["-I", "-S", "-B", "-X", "utf8"], "start.py"),
        Language::Nodejs => (&[], "worker.cjs"),
        Language::Php => (&[], "worker.php"),
        Language::Ruby => (&["-E", "UTF-8"], "worker.rb"),
        Language::Go => return Vec::new(),
    };
    let options = options.iter().map(ToString::to_string);
    options.chain([format!("{folder}/{script}")]).collect()
}

/// The libraries that Fission's image provides, at its versions, as `pip` or `gem` takes them.
/// A worker finds them in the folder that `CONSOLE_LIBRARIES` names.
pub fn provided_libraries(language: Language) -> &'static [&'static str] {
    match language {
        Language::Python => &[
            "flask==3.1.3",
            "werkzeug==3.1.8",
            "httplib2==0.31.2",
            "python-dateutil==2.9.0.post0",
            "requests==2.34.2; python_version>='3.10'",
            "redis==8.0.0; python_version>='3.10'",
            "gevent==26.5.0; python_version>='3.10'",
            // The last releases for Python 3.9.
            "requests==2.32.5; python_version<'3.10'",
            "redis==7.0.1; python_version<'3.10'",
            "gevent==25.9.1; python_version<'3.10'",
        ],
        Language::Ruby => &["rack:2.2.23"],
        Language::Nodejs | Language::Go | Language::Php => &[],
    }
}

/// What a Package carries beside the user's files. For Go, see [`go_files`].
pub fn adapter_files(language: Language) -> Files {
    programs(language).adapter
}

/// The `functionName` that makes Fission's server call the adapter.
pub fn adapter_entry(language: Language) -> &'static str {
    match language {
        Language::Python => "0-console.adapter.handle",
        Language::Nodejs => "0-console/adapter",
        Language::Go => "FissionConsoleAdapter",
        Language::Php => "0-console/entry.php::fission_console_adapter",
        Language::Ruby => "fission_console_adapter",
    }
}

/// Whether a path in a Package is ours rather than the user's.
pub fn is_adapter_file(path: &str) -> bool {
    path.strip_prefix(RESERVED_PREFIX).is_some_and(|rest| rest.starts_with('/'))
}
