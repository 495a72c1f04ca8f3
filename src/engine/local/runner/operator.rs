//! The `doctor` and `setup` commands, for a machine on which no server need be running.

use super::RunnerSettings;
use super::isolation::{self, Policy};
use super::libraries::{Kit, Libraries};
use super::settings::{FunctionNetwork, SandboxMode};
use super::toolchain::Toolchains;
use crate::model::Language;
use crate::sandbox::folders::Folders;
use crate::status::Check;

/// Tries the sandbox, the isolated network and each language. Blocks.
pub fn diagnose(settings: &RunnerSettings) -> Vec<Check> {
    let network = settings.function_network.unwrap_or(FunctionNetwork::Isolated);
    let mut checks =
        vec![try_sandbox(settings, "sandbox", FunctionNetwork::Host), try_sandbox(settings, "network", network)];
    if settings.function_network.is_none() && !checks[1].ok {
        // Not a fault of this machine until someone asks for that network.
        checks[1].ok = true;
        checks[1].detail =
            format!("host, for a private server that checks no JWTs; any other will not start: {}", checks[1].detail);
    }

    let (toolchains, libraries) = (Toolchains::new(&settings.programs), Libraries::new(&settings.programs));
    checks.extend(Language::ALL.map(|language| {
        let found = toolchains.get(language).map(|toolchain| {
            let lacking = Kit::of(language).filter(|kit| libraries.installed(*kit, language, &toolchain).is_none());
            let lacking = lacking.map(|kit| kit.describe(language)).collect::<Vec<_>>().join(", and ");
            let advice = if lacking.is_empty() { lacking } else { format!("; `fission-console setup` adds {lacking}") };
            format!("{} at {}{advice}", toolchain.version, toolchain.program.display())
        });
        Check::new(language.as_str(), found.map_err(|missing| format!("{} ({})", missing.advice, missing.cause)))
    }));
    checks
}

fn try_sandbox(settings: &RunnerSettings, name: &str, network: FunctionNetwork) -> Check {
    let mut settings = settings.clone();
    settings.function_network = Some(network);
    settings.function_network_deny.clear();
    if settings.sandbox == SandboxMode::Auto {
        settings.sandbox = SandboxMode::Required;
    }
    let tried = (|| {
        let scratch = tempfile::tempdir()?;
        let policy = Policy { private: true, ..Policy::default() };
        let (sandbox, fault) = isolation::open(&settings, &policy, scratch.path(), &Folders::open(scratch.path())?)?;
        let checks = isolation::checks(&sandbox, fault.as_deref());
        anyhow::Ok(checks.into_iter().filter(|check| check.name == name).map(|check| check.detail).collect::<String>())
    })();
    Check::new(name, tried.map_err(|fault| format!("{fault:#}")))
}

/// Installs what is missing of the [`Libraries`], saying so on standard error. Functions run without them, so a
/// registry that cannot be reached is no failure; a folder that cannot be written is. Blocks.
pub fn setup(settings: &RunnerSettings) -> anyhow::Result<()> {
    let (toolchains, libraries) = (Toolchains::new(&settings.programs), Libraries::new(&settings.programs));
    for (language, kit) in
        Language::ALL.into_iter().flat_map(|language| Kit::of(language).map(move |kit| (language, kit)))
    {
        let Ok(toolchain) = toolchains.get(language) else { continue };
        if libraries.installed(kit, language, &toolchain).is_some() {
            continue;
        }
        eprintln!("Preparing {} for {language} {}", kit.describe(language), toolchain.version);
        match libraries.install(kit, language, &toolchain) {
            Ok(_) => {}
            Err(fault) if fault.is::<std::io::Error>() => return Err(fault),
            Err(fault) if kit == Kit::Tools => {
                eprintln!("That failed, so each tenant's builds fetch their own: {fault:#}")
            }
            Err(fault) => eprintln!("That failed, so {language} functions get this machine's own libraries: {fault:#}"),
        }
    }
    Ok(())
}
