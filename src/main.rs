//! The `prejoin` command.

fn main() -> std::process::ExitCode {
    prejoin::run()
}
