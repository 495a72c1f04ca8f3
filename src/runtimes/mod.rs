//! What a function gets beside its own files: the provided libraries, Go's generated source, and the adapter that runs
//! inside Fission's stock server. Their source is the supervisor's.

mod golang;

pub use golang::{GoTarget, go_files, go_overlay};

use crate::code::entrypoint::RESERVED_PREFIX;
use crate::model::Language;
use crate::supervisor::programs;

/// The files of a language's adapter, some of which its worker shares.
fn adapter_names(language: Language) -> &'static str {
    match language {
        Language::Python => {
            "adapter.py answers.py context.py environ.py errors.py flask_bridge.py frames.py function.py \
             lambda_result.py loading.py modules.py"
        }
        Language::Nodejs => {
            "adapter.cjs bodies.cjs errors.cjs frames.cjs function.cjs invoke.cjs modules.cjs parsing.cjs request.cjs \
             response.cjs results.cjs"
        }
        Language::Ruby => {
            "adapter.rb background.rb context.rb failure.rb fission_request.rb forwarded.rb frames.rb function.rb \
             lambda_result.rb loader.rb outline.rb project.rb response.rb selection.rb stream.rb syntax.rb text.rb \
             tokens.rb"
        }
        Language::Php => {
            "Adapter.php Answers.php Bom.php Failure.php Frame.php Handler.php Immutable.php Json.php LambdaResult.php \
             Logger.php Message.php Process.php Request.php Response.php Script.php Stream.php Uri.php autoload.php \
             entry.php worker.php"
        }
        Language::Go => "",
    }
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
            // Ours, for applications: each Python's last release.
            "httptools==0.9.0",
            "uvloop==0.24.0",
            "uvicorn==0.58.0; python_version>='3.11'",
            "uvicorn==0.54.0; python_version=='3.10'",
            "uvicorn==0.39.0; python_version<'3.10'",
            "websockets==17.4; python_version>='3.11'",
            "websockets==16.1.1; python_version=='3.10'",
            "websockets==15.0.1; python_version<'3.10'",
        ],
        Language::Ruby => &["rack:2.2.23"],
        // The first version of `@hono/node-server` is the last for Node 18 and 20.
        Language::Nodejs => &["express@5.3.0", "hono@4.13.28", "@hono/node-server@1.19.20", "ws@8.23.4"],
        Language::Go | Language::Php => &[],
    }
}

/// What a Package carries beside the user's files. For Go, see [`go_files`].
pub fn adapter_files(language: Language) -> Vec<(String, String)> {
    let file = |name| (format!("{RESERVED_PREFIX}/{name}"), programs::file(language, name));
    adapter_names(language).split_whitespace().map(file).collect()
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

/// Whether a local worker needs a path of a Package. An old version may have a file of the user's beside the adapter.
pub fn is_for_worker(language: Language, path: &str) -> bool {
    let name = path.strip_prefix(RESERVED_PREFIX).and_then(|rest| rest.strip_prefix('/'));
    name.is_none_or(|name| adapter_names(language).split_whitespace().all(|ours| ours != name))
}

/// Whether a path in a Package is ours rather than the user's.
pub fn is_adapter_file(path: &str) -> bool {
    path.strip_prefix(RESERVED_PREFIX).is_some_and(|rest| rest.starts_with('/'))
}
