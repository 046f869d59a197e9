//! The IP addresses that pictures may be fetched from: public ones, and those that the operator names.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

const NO_NETWORKS: &str = "none";

/// IANA's special-purpose ranges, and the address of Azure's host services. Of IPv6, that is all
/// outside 2000::/3, and within it the tunnels, which carry addresses of IPv4.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
        172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
        198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split(' ').map(|range| range.parse().expect("the ranges are valid")).collect()
});

/// What `--image-networks` allows beside the public internet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowedNetworks(Vec<IpNet>);

#[derive(Debug, thiserror::Error)]
#[error("its host is at {0}, which is not a public address; --image-networks can allow it")]
pub struct NotPublic(IpAddr);

impl AllowedNetworks {
    pub fn check(&self, address: IpAddr) -> Result<(), NotPublic> {
        let address = reached_by(address);
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        if is_in(&NOT_PUBLIC) && !is_in(&self.0) { Err(NotPublic(address)) } else { Ok(()) }
    }

    /// Those of a name's addresses that may be used, unless it has only others.
    pub fn among(&self, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, NotPublic> {
        let refusal = addresses.iter().find_map(|&address| self.check(address).err());
        addresses.retain(|&address| self.check(address).is_ok());
        refusal.filter(|_| addresses.is_empty()).map_or(Ok(addresses), Err)
    }
}

/// An address of IPv6 may stand for one of IPv4: it is mapped, or a NAT64 gateway translates it.
fn reached_by(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

impl FromStr for AllowedNetworks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| part.parse().ok().or(part.parse::<IpAddr>().ok().map(IpNet::from));
        let parts = text.split(',').map(str::trim).filter(|&part| part != NO_NETWORKS);
        let expected = "expected addresses or ranges, such as 127.0.0.1,10.0.0.0/8, or none";
        parts.map(range).collect::<Option<_>>().map(Self).ok_or_else(|| expected.into())
    }
}

impl TryFrom<String> for AllowedNetworks {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<AllowedNetworks> for String {
    fn from(AllowedNetworks(ranges): AllowedNetworks) -> Self {
        let listed = Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(",");
        if listed.is_empty() { NO_NETWORKS.into() } else { listed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(text: &str) -> Vec<IpAddr> {
        text.split_whitespace().map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        let none = AllowedNetworks::default();
        for address in addresses(
            "0.0.0.0 10.1.2.3 100.100.100.200 127.8.9.1 169.254.169.254 172.31.255.255 192.168.0.1 \
             224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.0.1 \
             64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1",
        ) {
            assert!(none.check(address).is_err(), "{address}");
        }
        for address in addresses("11.0.0.1 172.32.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2a00::1") {
            assert!(none.check(address).is_ok(), "{address}");
        }
    }

    #[test]
    fn the_operator_allows_what_is_named_and_no_more() {
        let allowed: AllowedNetworks = "10.1.0.0/16, ::1".parse().unwrap();
        let resolved = addresses("10.2.0.1 10.1.0.1 127.0.0.1 ::ffff:10.1.0.2 ::1 11.0.0.1");
        let usable = addresses("10.1.0.1 ::ffff:10.1.0.2 ::1 11.0.0.1");
        assert_eq!(allowed.among(resolved).unwrap(), usable);
        assert!(allowed.among(addresses("10.2.0.1")).unwrap_err().to_string().contains("10.2.0.1"));
        for networks in [allowed, AllowedNetworks::default()] {
            assert_eq!(String::from(networks.clone()).parse(), Ok(networks));
        }
        assert!("intranet".parse::<AllowedNetworks>().is_err());
    }
}
