//! How much one token, and one address, may ask of a server.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZero;
use std::time::{Duration, Instant};

use super::rate_limiter::RateLimiter;
use crate::budget::{Ledger, Reservation};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// Each limiter takes the memory for requests divided by this.
const MEMORY_DIVISOR: u64 = 256;
/// An address may send, for one item in an hour, its rate of a minute divided by this.
const ITEM_DIVISOR: u32 = 4;

/// Requests a minute. Each event of a call counts as a request.
#[derive(Clone, Copy)]
pub struct Rates {
    pub token: NonZero<u32>,
    pub address: NonZero<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Token,
    Address,
    /// New visitors cost nothing, so the cap on what one user adds to an item would not stop a bot.
    Item,
}

#[derive(Debug, PartialEq)]
pub struct Limited {
    pub limit: Limit,
    pub wait: Duration,
}

pub struct Limits {
    /// In the order of [`Limit`].
    limiters: [RateLimiter; 3],
    started: Instant,
    _memory: Reservation,
}

impl Limit {
    pub const ALL: [Self; 3] = [Self::Token, Self::Address, Self::Item];

    pub fn name(self) -> &'static str {
        ["token", "address", "item"][self as usize]
    }
}

impl Limits {
    pub fn new(Rates { token, address }: Rates, ledger: &Ledger) -> Self {
        let bytes = ledger.capacity() / MEMORY_DIVISOR;
        let item = NonZero::new(address.get() / ITEM_DIVISOR).unwrap_or(NonZero::<u32>::MIN);
        let rates = [(token, MINUTE), (address, MINUTE), (item, HOUR)];
        Self {
            limiters: rates.map(|(units, period)| RateLimiter::new(units, period, bytes)),
            started: Instant::now(),
            _memory: ledger.reserve_regardless("rate_limits", rates.len() as u64 * bytes),
        }
    }

    /// By the user's id, since one user may have many tokens.
    pub fn charge_token(&self, user: &str, requests: usize) -> Result<(), Limited> {
        self.charge(Limit::Token, user, requests)
    }

    pub fn charge_address(&self, address: IpAddr) -> Result<(), Limited> {
        self.charge(Limit::Address, subscriber(address), 1)
    }

    /// For a call that was let in as one request, and turns out to be more.
    pub fn add_to_address(&self, address: IpAddr, requests: usize) {
        self.limiters[Limit::Address as usize].add(subscriber(address), requests);
    }

    pub fn charge_item(&self, address: IpAddr, item: &str) -> Result<(), Limited> {
        self.charge(Limit::Item, (subscriber(address), item), 1)
    }

    fn charge(&self, limit: Limit, key: impl Hash, units: usize) -> Result<(), Limited> {
        let taken = self.limiters[limit as usize].take(key, units, self.started.elapsed());
        taken.map_err(|wait| Limited { limit, wait })
    }
}

/// One subscriber has a whole /64 of IPv6.
fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_limited_with_its_whole_network_and_for_each_item() {
        let rates = Rates { token: NonZero::<u32>::MIN, address: NonZero::new(8).unwrap() };
        let limits = Limits::new(rates, &Ledger::new(12 << 20));
        let [first, neighbour, other] =
            ["2001:db8::1", "2001:db8::2:2", "2001:db8:0:1::1"].map(|text| text.parse().unwrap());
        limits.charge_address(first).unwrap();
        limits.add_to_address(first, 99);
        assert_eq!(limits.charge_address(neighbour).unwrap_err().limit, Limit::Address);
        assert_eq!(limits.charge_address(other), Ok(()));

        let passed = |address, item| (0..9).flat_map(|_| limits.charge_item(address, item)).count();
        let counts = [(first, "mug"), (neighbour, "mug"), (first, "hat"), (other, "mug")];
        assert_eq!(counts.map(|(address, item)| passed(address, item)), [2, 0, 2, 2]);
    }
}
