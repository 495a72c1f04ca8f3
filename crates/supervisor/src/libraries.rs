//! The libraries that workers provide, and how they are installed. A worker finds them by `CONSOLE_LIBRARIES`.

use std::path::Path;
use std::process::Command;

use fission_console_model::Language;

/// All that a machine needs beside its own packages, as `pip`, `npm` or `gem` takes them.
pub fn provided(language: Language) -> Vec<&'static str> {
    // Puma is among a machine's packages.
    let ours = if language == Language::Ruby { &[] } else { lacking_in_image(language) };
    [in_image(language), ours].concat()
}

/// Those that Fission's image has, at its versions.
pub fn in_image(language: Language) -> &'static [&'static str] {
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

/// Those that the agent brings to a pod.
pub fn lacking_in_image(language: Language) -> &'static [&'static str] {
    match language {
        // Each Python's last release.
        Language::Python => &[
            "httptools==0.9.0",
            "uvloop==0.24.0",
            "uvicorn==0.58.0; python_version>='3.11'",
            "uvicorn==0.54.0; python_version=='3.10'",
            "uvicorn==0.39.0; python_version<'3.10'",
            "websockets==17.4; python_version>='3.11'",
            "websockets==16.1.1; python_version=='3.10'",
            "websockets==15.0.1; python_version<'3.10'",
        ],
        // The first version of `@hono/node-server` is the last for Node 18 and 20.
        Language::Nodejs => &["express@5.3.0", "hono@4.13.28", "@hono/node-server@1.19.20", "ws@8.23.4"],
        Language::Ruby => &["puma:6.6.1"],
        Language::Go | Language::Php => &[],
    }
}

/// For Python, Node and Ruby.
pub fn installer(language: Language, interpreter: &Path, libraries: &[&str], into: &Path) -> Command {
    let (program, arguments) = match language {
        // Through `env`, a missing npm is a failed install, and no fault of the folder.
        Language::Nodejs => {
            (Path::new("env"), "npm install --ignore-scripts --no-audit --no-fund --loglevel=error --prefix")
        }
        Language::Ruby => (
            interpreter,
            "-rrubygems/gem_runner -e Gem::GemRunner.new.run(ARGV) -- install --no-document --install-dir",
        ),
        _ => (interpreter, "-m pip install --quiet --target"),
    };
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).arg(into).args(libraries).current_dir(into);
    command
}
