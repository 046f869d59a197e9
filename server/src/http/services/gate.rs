//! The checks that a browser's call passes in place of a key.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use axum::http::header::USER_AGENT;
use parking_lot::Mutex;

use crate::budget::Ledger;
use crate::catalog::Event;
use crate::error::{ApiError, api_bail, quoted};
use crate::http::problem::{ApiResult, Problem};
use crate::metrics::Metrics;
use crate::public::{Identity, Limit, Limited, Limits, Rates, Secrets, TrustedProxies, is_crawler};

const FORWARDED_FOR: &str = "x-forwarded-for";
/// How long the status tells of an untrusted proxy after its last refused request.
const PROBLEM_LASTS: Duration = Duration::from_secs(3600);

pub struct GateSettings {
    pub proxies: TrustedProxies,
    pub rates: Rates,
    pub event_types: Vec<String>,
}

pub struct Gate {
    pub secrets: Secrets,
    limits: Limits,
    proxies: TrustedProxies,
    event_types: Vec<String>,
    metrics: Arc<Metrics>,
    /// The last one that was limited as if it were a single client, and when.
    untrusted_proxy: Mutex<Option<(IpAddr, Instant)>>,
}

/// Whoever sent a request that is within the limit of its address.
#[derive(Clone, Copy)]
pub struct Caller {
    address: IpAddr,
    /// Whether that is the address of a nearby proxy, and so of all its clients.
    is_untrusted_proxy: bool,
    pub is_crawler: bool,
}

impl Gate {
    pub fn new(
        secrets: Secrets,
        GateSettings { proxies, rates, event_types }: GateSettings,
        ledger: &Ledger,
        metrics: &Arc<Metrics>,
    ) -> Self {
        // A counter that starts with its first refusal would show no rate for that one.
        for limit in Limit::ALL {
            metrics.rate_limited.with_label_values(&[limit.name()]).reset();
        }
        Self {
            secrets,
            limits: Limits::new(rates, ledger),
            proxies,
            event_types,
            metrics: metrics.clone(),
            untrusted_proxy: Mutex::default(),
        }
    }

    /// It comes before the body is read, so a flood costs little.
    pub fn admit(&self, peer: IpAddr, headers: &HeaderMap) -> ApiResult<Caller> {
        let forwarded_for = headers.get_all(FORWARDED_FOR).iter().map(|line| line.as_bytes());
        let address = self.proxies.client(peer, forwarded_for);
        let caller = Caller {
            address,
            is_untrusted_proxy: address == peer.to_canonical()
                && is_private(address)
                && headers.contains_key(FORWARDED_FOR),
            is_crawler: headers.get(USER_AGENT).is_some_and(|agent| is_crawler(agent.as_bytes())),
        };
        self.enforce(caller, self.limits.charge_address(address)).map(|()| caller)
    }

    /// Whom the token names, or with none a new visitor. The call counts as so many `requests`.
    pub async fn identify(
        &self,
        caller: Caller,
        token: Option<&str>,
        requests: usize,
    ) -> ApiResult<Identity> {
        let identity = match token {
            Some(token) => self.secrets.verify(token).await?,
            None => Identity::new_visitor(),
        };
        self.enforce(caller, self.limits.charge_token(identity.id(), requests.max(1)))?;
        self.limits.add_to_address(caller.address, requests.saturating_sub(1));
        Ok(identity)
    }

    /// A type has a weight, so a browser that could choose any type could choose the weight.
    pub fn check_type(&self, kind: &str) -> Result<(), ApiError> {
        if !self.event_types.iter().any(|allowed| allowed == kind) {
            let (kind, allowed) = (quoted(kind), self.event_types.join(", "));
            api_bail!(
                InvalidRequest,
                "type must be one of {allowed}, not {kind}; see --public-event-types"
            );
        }
        Ok(())
    }

    pub fn charge_items(&self, caller: Caller, events: &[Event]) -> ApiResult<()> {
        let charge = |event: &Event| self.limits.charge_item(caller.address, &event.item);
        self.enforce(caller, events.iter().try_for_each(charge))
    }

    /// For the status.
    pub fn problem(&self) -> Option<String> {
        let (proxy, _) =
            self.untrusted_proxy.lock().filter(|(_, at)| at.elapsed() < PROBLEM_LASTS)?;
        Some(proxy_problem(proxy))
    }

    fn enforce(&self, caller: Caller, charged: Result<(), Limited>) -> ApiResult<()> {
        let Err(Limited { limit, wait }) = charged else { return Ok(()) };
        self.metrics.rate_limited.with_label_values(&[limit.name()]).inc();
        if caller.is_untrusted_proxy && limit != Limit::Token {
            let last = self.untrusted_proxy.lock().replace((caller.address, Instant::now()));
            if last.is_none_or(|(_, at)| at.elapsed() >= PROBLEM_LASTS) {
                tracing::warn!("{}", proxy_problem(caller.address));
            }
        }
        let detail = match limit {
            Limit::Token => "this token has sent too many requests",
            Limit::Address => "this address has sent too many requests",
            Limit::Item => "this address has sent too many events for one item",
        };
        Err(Problem::rate_limited(detail, wait))
    }
}

fn proxy_problem(proxy: IpAddr) -> String {
    format!(
        "browsers' requests through {proxy} are refused, since they all count as one address; if \
         that is your proxy, pass --trusted-proxies {proxy}"
    )
}

/// Any client can send `X-Forwarded-For`, and the status must not advise trusting a stranger.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    }
}
