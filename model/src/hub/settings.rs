//! The environment variables that Hugging Face's own tools read.

use std::path::PathBuf;
use std::time::Duration;

const USUAL_ENDPOINT: &str = "https://huggingface.co";
const USUAL_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct HubSettings {
    pub endpoint: String,
    pub token: Option<String>,
    pub cache: PathBuf,
    pub is_offline: bool,
    /// For an answer to begin, and for each further part of it.
    pub timeout: Duration,
    /// Before the first retry. Each later one waits twice as long.
    pub first_pause: Duration,
}

impl HubSettings {
    /// `usual_cache` is the user's cache folder.
    pub fn read(variable: impl Fn(&str) -> Option<String>, usual_cache: PathBuf) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let is_on = |name| {
            let value = variable(name).unwrap_or_default().to_uppercase();
            ["1", "ON", "YES", "TRUE"].contains(&&*value)
        };
        let home = variable("HF_HOME").map_or(usual_cache.join("huggingface"), PathBuf::from);
        let token_file = variable("HF_TOKEN_PATH").map_or(home.join("token"), PathBuf::from);
        let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(token_file).ok());
        let cache = variable("HF_HUB_CACHE").or(variable("HUGGINGFACE_HUB_CACHE"));
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse::<u32>().ok());
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or(USUAL_ENDPOINT.into()),
            token: (token.map(|token| token.trim().to_owned()))
                .filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            cache: cache.map_or(home.join("hub"), PathBuf::from),
            is_offline: is_on("HF_HUB_OFFLINE"),
            timeout: seconds.map_or(USUAL_TIMEOUT, |seconds| Duration::from_secs(seconds.into())),
            first_pause: FIRST_PAUSE,
        }
    }
}
