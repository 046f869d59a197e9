//! The address that a request comes from, behind any proxies.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use anyhow::{Context, Result};
use ipnet::IpNet;

/// An address, or a range of them.
#[derive(Clone, Copy)]
pub struct Network(IpNet);

pub struct TrustedProxies(pub Vec<Network>);

impl FromStr for Network {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let network = text.parse().ok().or(text.parse::<IpAddr>().ok().map(IpNet::from));
        network.map(Self).context("expected an address or a range, such as 127.0.0.1 or 10.0.0.0/8")
    }
}

impl TrustedProxies {
    /// `forwarded_for` has the lines of `X-Forwarded-For`. Each proxy adds its own peer at the end,
    /// and a client can write anything before that. So they are read from the end, and only for as
    /// long as a trusted proxy wrote them.
    pub fn client<'a>(
        &self,
        peer: IpAddr,
        forwarded_for: impl DoubleEndedIterator<Item = &'a [u8]>,
    ) -> IpAddr {
        let entries = forwarded_for.flat_map(|line| line.split(|&byte| byte == b','));
        let mut earlier = entries.rev().map_while(parse);
        let mut client = peer.to_canonical();
        while self.contains(client)
            && let Some(address) = earlier.next()
        {
            client = address.to_canonical();
        }
        client
    }

    fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|Network(network)| network.contains(&address))
    }
}

/// Some proxies add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    text.parse().ok().or_else(|| text.parse().ok().map(|address: SocketAddr| address.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(trusted: &[&str], peer: &str, lines: &[&str]) -> String {
        let proxies = TrustedProxies(trusted.iter().map(|text| text.parse().unwrap()).collect());
        proxies.client(peer.parse().unwrap(), lines.iter().map(|line| line.as_bytes())).to_string()
    }

    #[test]
    fn only_what_a_trusted_proxy_wrote_counts() {
        let (trusted, peer) = (["127.0.0.1", " 10.0.0.0/8"], "127.0.0.1");
        assert_eq!(client(&[], peer, &["192.0.2.1"]), peer);
        assert_eq!(client(&trusted, "192.0.2.9", &["192.0.2.1"]), "192.0.2.9");
        for (lines, expected) in [
            (&[][..], peer),
            (&["192.0.2.1"], "192.0.2.1"),
            (&["192.0.2.7, 192.0.2.1, 10.1.2.3"], "192.0.2.1"),
            (&["10.0.0.1,é", "192.0.2.1:4711", "10.1.2.3"], "192.0.2.1"),
            (&["[2001:db8::1]:80"], "2001:db8::1"),
            (&["192.0.2.7, unknown"], peer),
        ] {
            assert_eq!(client(&trusted, peer, lines), expected, "{lines:?}");
        }
    }

    #[test]
    fn an_address_of_ipv4_on_a_socket_of_ipv6_is_still_that_address() {
        assert_eq!(client(&["127.0.0.1"], "::ffff:127.0.0.1", &["::ffff:192.0.2.1"]), "192.0.2.1");
    }
}
