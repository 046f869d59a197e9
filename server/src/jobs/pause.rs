//! Lets a test hold a job in a stage, however little work that has. Release builds leave it out.

use std::time::Duration;

use crate::build::Stage;
use crate::store::DataDir;

/// Waits for as long as the data dir has a file such as `pause-graph`.
pub async fn at_end_of(stage: Stage, dir: &DataDir) {
    let file = dir.path().join(format!("pause-{stage}"));
    while file.exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
