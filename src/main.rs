fn main() -> std::process::ExitCode {
    unitscope::cli::main()
}
