//! Tells the public internet from the networks that only this host can reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// From IANA's registry of special-purpose addresses, with multicast and all above it.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|&(network, length)| {
            (address.to_bits() ^ Ipv4Addr::from(network).to_bits()).leading_zeros() >= length
        }),
        IpAddr::V6(address) => is_global_unicast(address),
    }
}

/// Within 2000::/3, less documentation and the tunnels that carry an IPv4 address.
fn is_global_unicast(address: Ipv6Addr) -> bool {
    match address.segments() {
        [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
