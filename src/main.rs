//! The `unitscope` binary. All of its code is in the library, where the tests can reach it.

fn main() -> std::process::ExitCode {
    unitscope::cli::main()
}
