fn main() -> anyhow::Result<std::process::ExitCode> {
    fission_console_agent::main()
}
