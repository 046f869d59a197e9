use std::process::ExitCode;

fn main() -> ExitCode {
    nextup_model::disable_telemetry();
    nextup::budget::process::return_freed_memory_promptly();
    nextup::cli::run()
}
