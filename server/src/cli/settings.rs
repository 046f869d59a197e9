//! The settings, which follow any command. A flag wins over `NEXTUP_<NAME>`, and that over the
//! `--config` file.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use jiff::{Span, SpanRelativeTo, Timestamp};
use nextup_model::{DeviceRequest, ModelSource, Pooling, TextOverrides};
use serde_json::Value;

use crate::behavior::{EventChoice, HalfLife};
use crate::budget::Budget;
use crate::catalog::{EventWeights, Events, TextFields};
use crate::filter::Parser;
use crate::generation::PrecisionSetting;
use crate::http::{GateSettings, Origin};
use crate::inference::ModelChoice;
use crate::jobs::WorkerSettings;
use crate::pictures::{AllowedNetworks, PictureChoice};
use crate::public::{Network, Rates, TrustedProxies};
use crate::recommend::Policy;
use crate::store::{DataDir, Database};

pub const HEADING: &str = "Settings (each is also NEXTUP_<NAME>, or a key in --config)";
/// A lease is renewed several times within it, each time by a write.
const SHORTEST_LEASE: Duration = Duration::from_secs(2);

#[derive(Args, Clone)]
#[command(next_help_heading = HEADING)]
pub struct Settings {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where everything is stored [default: ./nextup-data]
    #[arg(long, value_name = "FOLDER")]
    pub data_dir: Option<PathBuf>,
    /// postgres://USER:PASSWORD@HOST/NAME, for several machines [default: SQLite in the data dir]
    #[arg(long, value_name = "URL")]
    pub database_url: Option<String>,
    /// s3://BUCKET/FOLDER or file:///FOLDER, which holds the generations of several machines [default: the data dir]
    #[arg(long, value_name = "URL")]
    pub object_store: Option<String>,
    /// How long a worker may be silent before another takes its job
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = lease_time)]
    pub lease_time: Duration,
    /// With json, each line of the log is an object
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
    /// Sites whose pages may call the API, such as https://shop.example, or * for all [default: none]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub cors_origins: Vec<Origin>,
    /// The proxies whose X-Forwarded-For gives a browser's address, such as 127.0.0.1 or 10.0.0.0/8 [default: none]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    trusted_proxies: Vec<Network>,
    /// The requests and events that one browser's token may send in a minute
    #[arg(long, value_name = "N", default_value = "300")]
    token_rate_limit: NonZero<u32>,
    /// The same for all browsers at one address
    #[arg(long, value_name = "N", default_value = "1200")]
    address_rate_limit: NonZero<u32>,
    /// The types of event that a browser may send
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        default_value = "view,click,cart,purchase"
    )]
    public_event_types: Vec<String>,
    /// The address that the server takes requests on
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080", value_parser = address)]
    pub listen: SocketAddr,
    /// Take recommend requests without a key, also from other machines
    #[arg(long, value_parser = BoolishValueParser::new(), action = ArgAction::SetTrue)]
    pub allow_anonymous: bool,
    /// Leave jobs to a separate `nextup worker`
    #[arg(long, value_parser = BoolishValueParser::new(), action = ArgAction::SetTrue)]
    pub no_worker: bool,
    /// Re-index this long after the last job, such as 12h, 1d or never [default: as events accumulate]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub reindex_every: Option<Interval>,
    /// Train the sequence model this long after the last training, such as 7d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    pub train_every: Option<Interval>,
    /// For all of Nextup's processes together, such as 512MiB [default: half the container's limit, else half of RAM]
    #[arg(long, value_name = "SIZE")]
    pub memory_budget: Option<ByteSize>,
    /// For all that Nextup holds on the GPU [default: half of the card's free memory]
    #[arg(long, value_name = "SIZE")]
    pub gpu_memory_budget: Option<ByteSize>,
    /// Where models run: auto, cpu, cuda or cuda:N [default: auto]
    #[arg(long)]
    pub device: Option<DeviceRequest>,
    /// A bundle folder, a text encoder's folder, or hf:OWNER/NAME[@REV] [default: the active generation's, else all-MiniLM-L6-v2]
    #[arg(long)]
    pub model: Option<ModelSource>,
    /// Of a text encoder; auto follows the device [default: the active generation's, else auto]
    #[arg(long, value_parser = ["auto", "int8", "fp16", "fp32"])]
    precision: Option<String>,
    /// With off, content is scored by the encoder's own cosine [default: the active generation's, else auto]
    #[arg(long, value_parser = ["auto", "off"])]
    whitening: Option<String>,
    /// The attributes that make an item's text [default: title, brand, categories and description, under their usual names]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    text_fields: Option<Vec<String>>,
    /// mean, cls, max, last-token, weighted-mean, mean-sqrt-len or graph [default: what the model's files declare]
    #[arg(long)]
    pooling: Option<Pooling>,
    /// The model's length limit [default: what its files declare]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Put before each item's text [default: what the model's files declare]
    #[arg(long, value_name = "TEXT")]
    item_prompt: Option<String>,
    /// Put before each text query [default: what the model's files declare]
    #[arg(long, value_name = "TEXT")]
    query_prompt: Option<String>,
    /// The attribute that has the URL or the path of an item's picture, or none [default: the active generation's, else none]
    #[arg(long, value_name = "NAME")]
    image_field: Option<String>,
    /// The folder that the pictures' paths start from. No file outside it is read [default: the active generation's]
    #[arg(long, value_name = "FOLDER", value_parser = |path: &str| std::path::absolute(path))]
    image_root: Option<PathBuf>,
    /// An image model's folder, or hf:OWNER/NAME[@REV] [default: the active generation's, else dinov2-small]
    #[arg(long, value_name = "MODEL")]
    image_model: Option<ModelSource>,
    /// Private addresses that pictures may be fetched from, such as 10.1.0.0/16, or none [default: the active generation's, else none]
    #[arg(long, value_name = "A,B")]
    image_networks: Option<AllowedNetworks>,
    /// A filter that binds every recommendation, such as {"in_stock": true}
    #[arg(long, value_name = "JSON", value_parser = filter)]
    filter: Option<Value>,
    /// Such as view=1,purchase=5 [default: the active generation's, else 1 for every type]
    #[arg(long, value_name = "TYPE=W,...")]
    event_weights: Option<EventWeights>,
    /// How fast popularity fades, such as 7d, or never [default: the active generation's, else tuned]
    #[arg(long, value_name = "DURATION", value_parser = half_life)]
    pub popular_half_life: Option<HalfLife>,
    /// Erase events older than this, such as 180d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    event_retention: Option<Interval>,
    /// How long the server of a URL that is imported may be silent. The whole download may take 20 times that
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    pub download_timeout: Duration,
    /// The most that is downloaded from a URL that is imported
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    pub download_limit: ByteSize,
    /// Whether a budget was given, and not taken from a running server.
    #[arg(skip)]
    pub names_a_budget: bool,
    #[arg(long, hide = true)]
    pub admin_key: Option<String>,
    #[arg(long, hide = true)]
    pub api_key: Option<String>,
}

/// `None` is never.
#[derive(Clone, Copy)]
pub struct Interval(pub Option<Duration>);

impl Settings {
    /// The URLs are parsed here, since clap's message would repeat a password.
    pub fn dir(&self) -> Result<DataDir> {
        let database =
            self.database_url.as_deref().map(str::parse).transpose().context("--database-url")?;
        let objects =
            self.object_store.as_deref().map(str::parse).transpose().context("--object-store")?;
        Ok(DataDir::new(self.data_dir.as_deref().unwrap_or(Path::new("nextup-data")))?
            .sharing(database, objects))
    }

    pub fn logs_json(&self) -> bool {
        self.log_format == "json"
    }

    pub fn budget(&self) -> Budget {
        Budget::new(
            self.memory_budget.map(|size| size.0),
            self.gpu_memory_budget.map(|size| size.0),
        )
    }

    /// A budget covers a data dir, so beside a running server the default is that server's.
    pub fn adopt_server_budget(&mut self) -> Result<()> {
        let dir = self.dir()?;
        if let Ok(noted) = std::fs::read_to_string(dir.server_budget())
            && self.memory_budget.is_none()
            && dir.has_server()?
        {
            self.memory_budget = noted.parse().ok().map(ByteSize);
        }
        Ok(())
    }

    pub fn for_worker(&self) -> Result<WorkerSettings> {
        Ok(WorkerSettings {
            dir: self.dir()?,
            budget: self.budget(),
            device: self.device.unwrap_or_default(),
            lease_time: self.lease_time,
            logs_json: self.logs_json(),
        })
    }

    pub fn choice(&self) -> ModelChoice {
        let trimmed =
            |names: &Vec<String>| TextFields(names.iter().map(|name| name.trim().into()).collect());
        ModelChoice {
            model: self.model.clone(),
            precision: (self.precision.as_deref())
                .map(|name| name.parse().map_or(PrecisionSetting::Auto, PrecisionSetting::Fixed)),
            text_fields: self.text_fields.as_ref().map(trimmed),
            whitening: self.whitening.as_deref().map(|name| name == "auto"),
            overrides: TextOverrides {
                pooling: self.pooling,
                max_tokens: self.max_tokens,
                item_prompt: self.item_prompt.clone(),
                query_prompt: self.query_prompt.clone(),
            },
            pictures: PictureChoice {
                field: self.image_field.clone(),
                root: self.image_root.clone(),
                networks: self.image_networks.clone(),
                model: self.image_model.clone(),
                is_conditional: false,
            },
        }
    }

    pub fn gate(&self) -> GateSettings {
        GateSettings {
            proxies: TrustedProxies(self.trusted_proxies.clone()),
            rates: Rates { token: self.token_rate_limit, address: self.address_rate_limit },
            event_types: self.public_event_types.iter().map(|kind| kind.trim().into()).collect(),
        }
    }

    pub fn event_choice(&self) -> EventChoice {
        EventChoice { weights: self.event_weights.clone(), half_life: self.popular_half_life }
    }

    pub fn policy(&self) -> Policy {
        Policy { filter: self.filter.clone(), event_weights: self.event_weights.clone() }
    }

    /// Earlier events are past `--event-retention`.
    pub fn events_kept_from(&self) -> Option<Timestamp> {
        Timestamp::now().checked_sub(self.event_retention?.0?).ok()
    }

    pub async fn expire_events(&self, database: &Database) -> Result<()> {
        if let Some(cutoff) = self.events_kept_from() {
            let expired = Events::new(database).expire(cutoff).await?;
            if expired > 0 {
                tracing::info!(
                    "erased {expired} events from before {cutoff:.0}, by --event-retention"
                );
            }
        }
        Ok(())
    }

    /// The admin key and the API key. An empty one is usually a variable that was meant to be set.
    pub fn keys(&self) -> Result<(Option<String>, Option<String>)> {
        let checked = |key: &Option<String>, name: &str| match key.as_deref().map(str::trim) {
            Some("") => bail!("{name} is empty; give it a value, or unset it"),
            key => Ok(key.map(String::from)),
        };
        Ok((
            checked(&self.admin_key, "NEXTUP_ADMIN_KEY")?,
            checked(&self.api_key, "NEXTUP_API_KEY")?,
        ))
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let addresses = text.to_socket_addrs().context("expected HOST:PORT, such as 127.0.0.1:8080")?;
    addresses.min_by_key(SocketAddr::is_ipv6).context("the host has no address")
}

fn filter(text: &str) -> Result<Value> {
    let filter =
        serde_json::from_str(text).map_err(|error| anyhow::anyhow!("expected JSON: {error}"))?;
    Parser::new(Timestamp::now(), None).parse("the filter", &filter)?;
    Ok(filter)
}

fn half_life(text: &str) -> Result<HalfLife> {
    if matches!(text, "auto" | "tuned") {
        return Ok(HalfLife::Tuned);
    }
    Ok(interval(text)?
        .0
        .map_or(HalfLife::Never, |duration| HalfLife::Seconds(duration.as_secs_f64())))
}

fn lease_time(text: &str) -> Result<Duration> {
    let allowed = SHORTEST_LEASE..=Duration::from_secs(86_400);
    interval(text)?
        .0
        .filter(|time| allowed.contains(time))
        .context("expected a duration from 2s to 1d")
}

fn timeout(text: &str) -> Result<Duration> {
    interval(text)?
        .0
        .filter(|time| time.as_secs() <= 86_400)
        .context("expected a duration up to 1d")
}

pub fn interval(text: &str) -> Result<Interval> {
    if text == "never" {
        return Ok(Interval(None));
    }
    let duration =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = duration.ok().filter(|duration| duration.is_positive());
    Ok(Interval(Some(
        duration.context("expected a duration such as 30m, 12h or 1d, or never")?.unsigned_abs(),
    )))
}
