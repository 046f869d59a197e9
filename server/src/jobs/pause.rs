//! Lets a test hold a job in a stage, however little work that has. Release builds leave it out.

use std::time::Duration;

use super::running::RunningJob;

impl RunningJob<'_> {
    /// Waits for as long as the data dir has a file for the current stage, such as `pause-graph`.
    pub async fn pause_if_asked(&self) {
        let file = self.settings.dir.path().join(format!("pause-{}", self.progress.report().stage));
        while file.exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
