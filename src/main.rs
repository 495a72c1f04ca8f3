fn main() -> std::process::ExitCode {
    fission_console::main()
}
