//! The search that plain tests make: blind, short, and the same every time.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::Target;

const CASES: usize = 3000;
const NOTABLE: [&[u8]; 16] = [
    b"\0",
    b"\x01",
    b"\x02",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"0",
    b"+",
    b"-",
    b" ",
    b"\r\n",
    b"%",
    b"*",
    b"\"",
    "é".as_bytes(),
    b"9223372036854775807",
    b"18446744073709551616",
];

fn mutate(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let span = |length: usize, random: &mut Rng| {
        let (start, most) = (random.usize(..=length), 1 << random.usize(..7));
        start..length.min(start + random.usize(..=most))
    };
    let (old, byte) = (span(bytes.len(), random), [random.u8(..)]);
    let new = match random.usize(..5) {
        0 => &byte[..],
        1 => &[],
        2 => &other[span(other.len(), random)],
        _ => NOTABLE[random.usize(..NOTABLE.len())],
    };
    let end = [old.start, old.end, bytes.len().min(old.start + new.len())][random.usize(..3)];
    bytes.splice(old.start..end, new.iter().copied());
}

impl Target {
    pub fn exercise(&self) {
        let (mut random, seeds) = (Rng::with_seed(0), (self.seeds)());
        let mutated = (0..CASES).map(|_| {
            let [own, other] = [(); 2].map(|()| &seeds[random.usize(..seeds.len())]);
            let mut bytes = own.clone();
            (0..random.usize(1..=3)).for_each(|_| mutate(&mut bytes, other, &mut random));
            bytes
        });
        let is_accepted = |bytes: &Vec<u8>| {
            let (target, name) = (|| self.run(bytes), self.name);
            catch_unwind(target).unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", bytes.escape_ascii()))
        };
        let accepted = seeds.iter().cloned().chain(mutated).filter(is_accepted).count();
        assert!(accepted >= CASES / 100, "{} accepted only {accepted} cases, so it checks little", self.name);
    }
}
