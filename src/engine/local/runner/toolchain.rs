//! Finds each language's real program, behind any version manager's shim, and the files that it needs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use super::Programs;
use crate::error::{Code, Error, Result};
use crate::model::Language;

/// The parts of an installation that a program needs. The whole might be `~/.local`, which holds much else.
const PARTS: [&str; 5] = ["lib", "lib64", "libexec", "include", "ssl"];

pub struct Toolchain {
    pub version: String,
    pub program: PathBuf,
    /// What a sandbox must show for the program to run.
    pub paths: Vec<PathBuf>,
    /// For PHP, the program that serves calls. Builds use the other.
    pub php_cgi: Option<PathBuf>,
}

/// Each language is looked for once, when it is first needed.
pub struct Toolchains {
    programs: Programs,
    found: [OnceLock<Result<Arc<Toolchain>, Missing>>; Language::ALL.len()],
}

/// Why a language is not available.
#[derive(Clone)]
pub struct Missing {
    /// Fit for anyone to read.
    pub advice: String,
    /// May name paths of this machine.
    pub cause: String,
}

impl From<Missing> for Error {
    fn from(missing: Missing) -> Self {
        Self::new(Code::LanguageUnavailable, missing.advice)
    }
}

impl Toolchains {
    pub fn new(programs: &Programs) -> Self {
        Self { programs: programs.clone(), found: Default::default() }
    }

    /// Blocks for a moment the first time.
    pub fn get(&self, language: Language) -> Result<Arc<Toolchain>, Missing> {
        let (program, flag) = self.programs.program(language);
        let look = || {
            find(language, program).map(Arc::new).map_err(|cause| Missing {
                advice: format!(
                    "{language} is not available on this server: install {}, or name the program with {flag}, \
                     and start the server again",
                    to_install(language)
                ),
                cause,
            })
        };
        self.found[language as usize].get_or_init(look).clone()
    }
}

pub fn to_install(language: Language) -> &'static str {
    spec(language).install
}

struct ToolchainSpec {
    /// Arguments that print the version, the real program, then any other paths that it needs: one a line.
    describe: &'static [&'static str],
    /// The oldest version that our worker runs on.
    oldest: [u32; 2],
    install: &'static str,
}

fn spec(language: Language) -> ToolchainSpec {
    match language {
        Language::Python => ToolchainSpec {
            describe: &["-ISc", "import sys; print('%d.%d.%d' % sys.version_info[:3]); print(sys.executable)"],
            oldest: [3, 9],
            install: "Python 3.9 or later (apt install python3 python3-pip)",
        },
        Language::Nodejs => ToolchainSpec {
            describe: &["-p", "process.versions.node + '\\n' + process.execPath"],
            oldest: [18, 19],
            install: "Node.js 18.19 or later (apt install nodejs npm)",
        },
        Language::Go => ToolchainSpec {
            describe: &["env", "GOVERSION", "GOROOT"],
            oldest: [1, 21],
            install: "Go 1.21 or later (from go.dev, or apt install golang-go)",
        },
        Language::Php => ToolchainSpec {
            describe: &[
                "-nr",
                "echo implode(PHP_EOL, [PHP_VERSION, PHP_BINARY, PHP_CONFIG_FILE_PATH, PHP_CONFIG_FILE_SCAN_DIR,
                    dirname(PHP_CONFIG_FILE_PATH) . '/mods-available']);",
            ],
            oldest: [8, 1],
            install: "PHP 8.1 or later with php-cgi (apt install php-cli php-cgi php-nyholm-psr7 composer)",
        },
        Language::Ruby => ToolchainSpec {
            describe: &["-e", "puts RUBY_VERSION, RbConfig.ruby, Gem.default_dir"],
            oldest: [3, 0],
            install: "Ruby 3.0 or later (apt install ruby ruby-rack ruby-bundler)",
        },
    }
}

pub fn find(language: Language, program: &Path) -> Result<Toolchain, String> {
    let (spec, shown) = (spec(language), program.display());
    let mut command = Command::new(program);
    command.args(spec.describe).env("GOTOOLCHAIN", "local").stdin(Stdio::null());
    let output = command.output().map_err(|error| format!("{shown}: {error}"))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines();
    let (true, Some(version), Some(found)) = (output.status.success(), lines.next(), lines.next()) else {
        return Err(format!("{shown}: {} {}", output.status, String::from_utf8_lossy(&output.stderr).trim()));
    };

    let version: String =
        version.trim_start_matches("go").chars().take_while(|c| c.is_ascii_digit() || *c == '.').collect();
    if version.split('.').map_while(|number| number.parse::<u32>().ok()).lt(spec.oldest) {
        return Err(format!("{shown} is version {version}"));
    }

    let found = Path::new(found).canonicalize().map_err(|error| format!("{found}: {error}"))?;
    if language == Language::Go {
        return Ok(Toolchain { version, program: found.join("bin/go"), paths: vec![found], php_cgi: None });
    }
    let prefix = found.ancestors().nth(2).unwrap_or(Path::new("/"));
    let mut paths: Vec<_> = PARTS.iter().map(|part| prefix.join(part)).chain([found.clone()]).collect();
    paths.extend(lines.map(PathBuf::from));
    let php_cgi = (language == Language::Php).then(|| find_php_cgi(&found, &mut paths)).transpose()?;
    // A PHP whose configuration lies straight in a shared folder does without it.
    paths.retain(|path| path.is_absolute() && path.exists() && !path.ends_with("etc"));
    Ok(Toolchain { version, program: found, paths, php_cgi })
}

/// The `php-cgi` that lies beside PHP and is named like it, as `php-cgi8.2` is. Adds its own files to `paths`.
fn find_php_cgi(php: &Path, paths: &mut Vec<PathBuf>) -> Result<PathBuf, String> {
    let name = php.file_name().unwrap_or_default().to_string_lossy().replacen("php", "php-cgi", 1);
    let cgi = php.with_file_name(name);
    let mut command = Command::new(&cgi);
    command.args(["-n", "-q"]).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let output = command.spawn().and_then(|mut child| {
        let script = b"<?php echo PHP_CONFIG_FILE_PATH, PHP_EOL, PHP_CONFIG_FILE_SCAN_DIR;";
        child.stdin.take().expect("it is piped").write_all(script)?;
        child.wait_with_output()
    });
    let output = output.map_err(|error| format!("{}: {error}", cgi.display()))?;
    if !output.status.success() {
        return Err(format!("{}: {}", cgi.display(), output.status));
    }
    paths.extend(String::from_utf8_lossy(&output.stdout).lines().map(PathBuf::from).chain([cgi.clone()]));
    Ok(cgi)
}
