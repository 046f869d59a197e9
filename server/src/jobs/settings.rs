//! The settings that a worker runs with.

use std::time::Duration;

use nextup_model::DeviceRequest;
use tokio::process::Command;

use crate::budget::Budget;
use crate::store::DataDir;

#[derive(Clone)]
pub struct WorkerSettings {
    pub dir: DataDir,
    pub budget: Budget,
    pub device: DeviceRequest,
    pub lease_time: Duration,
    pub logs_json: bool,
}

impl WorkerSettings {
    /// Gives a child these settings, whatever the parent's flags, environment and file said.
    pub fn pass_to(&self, command: &mut Command) {
        command.arg("--data-dir").arg(self.dir.path());
        command.args(["--memory-budget", &format!("{}B", self.budget.host_bytes)]);
        command.args(self.budget.gpu_bytes.map(|bytes| format!("--gpu-memory-budget={bytes}B")));
        command.args(["--device", &self.device.to_string()]);
        command.arg(format!("--lease-time={}ms", self.lease_time.as_millis()));
        command.args(["--log-format", if self.logs_json { "json" } else { "text" }]);
        for inherited in ["CONFIG", "ADMIN_KEY", "API_KEY", "DATABASE_URL", "OBJECT_STORE"] {
            command.env_remove(format!("NEXTUP_{inherited}"));
        }
        // Other users can read a process's arguments, but not its environment.
        command
            .envs(self.dir.database_url().map(|url| ("NEXTUP_DATABASE_URL", url.with_password())));
        command.envs(self.dir.object_store().map(|url| ("NEXTUP_OBJECT_STORE", url.to_string())));
    }
}
