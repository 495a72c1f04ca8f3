//! The workers' own source, from `workers/`, and how each is started.

use fission_console_model::Language;

#[derive(rust_embed::Embed)]
#[folder = "workers"]
struct Source;

/// A language's files, as their name and text.
pub fn files(language: Language) -> Vec<(String, String)> {
    let name = |path: &str| Some(path.strip_prefix(language.as_str())?.strip_prefix('/')?.to_owned());
    // A folder is some tool's cache.
    let names = Source::iter().filter_map(|path| name(&path)).filter(|name| !name.contains('/'));
    names.map(|name| (name.clone(), file(language, &name))).collect()
}

/// The text of one of [`files`].
pub fn file(language: Language, name: &str) -> String {
    let file = Source::get(&format!("{language}/{name}")).unwrap_or_else(|| panic!("no worker has {name}"));
    String::from_utf8_lossy(&file.data).into_owned()
}

/// The interpreter's arguments, to start the worker whose [`files`] lie in `folder`. Go's is compiled in.
pub fn arguments(language: Language, folder: &str) -> Vec<String> {
    let (options, script): (&[&str], _) = match language {
        // Not `-I`, which would ignore a function's `PYTHONPATH`.
        Language::Python => (&["-s", "-S", "-B", "-X", "utf8"], "start.py"),
        Language::Nodejs => (&[], "worker.cjs"),
        Language::Php => (&[], "start.sh"),
        Language::Ruby => (&["-E", "UTF-8"], "worker.rb"),
        Language::Go => return Vec::new(),
    };
    options.iter().map(ToString::to_string).chain([format!("{folder}/{script}")]).collect()
}

/// Whether this variable is read as the interpreter starts, so that a prewarmed worker would ignore it.
pub fn is_read_at_start(language: Language, name: &str) -> bool {
    let of_all = ["LD_", "MALLOC_", "GLIBC_", "OPENSSL_", "SSL_CERT_", "LANG", "LC_"];
    let own: &[&str] = match language {
        Language::Python => &["PYTHON"],
        // Only libraries read this one, and many functions set it.
        Language::Nodejs if name == "NODE_ENV" => &[],
        Language::Nodejs => &["NODE_", "UV_", "ICU_"],
        Language::Ruby => &["RUBY", "GEM_"],
        Language::Php => &["PHPRC", "PHP_INI_"],
        Language::Go => &[""],
    };
    of_all.iter().chain(own).any(|prefix| name.starts_with(prefix))
}
