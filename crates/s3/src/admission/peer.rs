//! Where a request comes from, as far as that can be believed.

use std::net::IpAddr;

use http::HeaderMap;
use ipnet::IpNet;

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub is_secure: bool,
}

impl Peer {
    /// The client that a trusted proxy speaks for, and whether an encryption key can come from it unseen.
    pub(crate) fn behind(self, proxies: &[IpNet], headers: &HeaderMap) -> (Self, bool) {
        let is_proxy = |address: &IpAddr| proxies.iter().any(|network| network.contains(address));
        let mut address = self.address.to_canonical();
        if !is_proxy(&address) {
            return (Self { address, ..self }, self.is_secure || address.is_loopback());
        }
        // Each proxy adds at the end, so only the end is not the client's own claim.
        // Each item is decoded alone, or a client could spoil the whole list with one byte, and so hide its address.
        let list = |name| {
            let items = headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
            items.map(|item| str::from_utf8(item).unwrap_or("?")).rev()
        };
        for hop in list("x-forwarded-for") {
            let (hop, unknown) = (hop.trim(), std::net::Ipv6Addr::UNSPECIFIED.into());
            address =
                hop.parse().or(hop.parse().map(|with_port: std::net::SocketAddr| with_port.ip())).unwrap_or(unknown);
            address = address.to_canonical();
            if !is_proxy(&address) {
                break;
            }
        }
        let said = list("x-forwarded-proto").next().map(|scheme| scheme.trim().eq_ignore_ascii_case("https"));
        (Self { address, is_secure: said.unwrap_or(self.is_secure) }, said != Some(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_speaks_for_a_client() {
        let forwarded = |scheme: &str| {
            let pairs = [("x-forwarded-for", "1.1.1.1, 2.2.2.2, 10.0.0.2"), ("x-forwarded-proto", scheme)];
            HeaderMap::from_iter(pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())))
        };
        for (from, headers, expected) in [
            ("10.0.0.1", forwarded("https"), ("2.2.2.2", true, true)),
            ("10.0.0.1", forwarded("https, http"), ("2.2.2.2", false, false)),
            ("10.0.0.1", HeaderMap::new(), ("10.0.0.1", false, true)),
            ("11.0.0.1", forwarded("https"), ("11.0.0.1", false, false)),
            ("::ffff:127.0.0.1", forwarded("https"), ("127.0.0.1", false, true)),
        ] {
            let peer = Peer { address: from.parse().unwrap(), is_secure: false };
            let (client, may_bring_key) = peer.behind(&["10.0.0.0/8".parse().unwrap()], &headers);
            assert_eq!((client.address.to_string().as_str(), client.is_secure, may_bring_key), expected);
        }
    }
}
