//! The `churnguard` program.

fn main() -> std::process::ExitCode {
    churnguard::run()
}
