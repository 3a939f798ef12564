use erasure::{Codec, Decoder, Layout};
use proptest::prelude::*;
use sha2::{Digest, Sha256};
use shake::Shake128;
use shake::digest::ExtendableOutput;

/// Data cells, parity cells, cell length and the SHA-256 of the parity, as computed by Intel ISA-L 2.30.
/// The data is the start of SHAKE128 over the text `K+M`.
const VECTORS: &[(u8, u8, usize, &str)] = &[
    (1, 1, 64, "47c77c565158f38c8fbe68e6fe252690380e44f06ed4bd393cd391e44821fd84"),
    (2, 1, 333, "b1db40fa745e8c2a1e7ab90fbfdf4ecb89c0db2337e88089d9156616c99562c2"),
    (2, 2, 4096, "c8ff5bade04ec670795b055a1b156ee24316830dc4d7fbe0c66573b2627672e0"),
    (3, 2, 1, "9182ba64a91a112675d18ade425ce9099436824ebcb45f816fdeaebf72eb9f55"),
    (4, 4, 1000, "1d354cb5df7729a5afc8daeb175055db062014c318aa4b65830de14b520fb2e4"),
    (8, 4, 4097, "4b447ffd66093e7b125cafb8fb7615e58d03504767c6232705ad734a0806536d"),
    (9, 3, 65536, "bd4b26382868a50d49c3649919111f57e63e0b4690d59e0da2fc68ee635ffed3"),
    (10, 6, 4096, "4ac42ce255d8e46bc508dd9bdac86fb31170fd119488d1a76146038185983cbb"),
    (12, 4, 342, "6889572db6da8566568998da6ce3f3d8815d8865b669b56028f180bb30484f74"),
    (12, 4, 65536, "98f845e6c670bebde0f4f4e81beee2f88b203e46c3a1542dfbf89c88903b2e80"),
    (8, 8, 4096, "42e53f56a0c67a85769d3e79a6988fabeea090271a6a51109523556d5e1a8fea"),
    (15, 1, 777, "d5d4ee00ffc28e441bf25fb526e265a8d6d6b2bb681226654127e12b781b6980"),
    (24, 8, 4096, "1bd2746596e5298408a29256e948a47cfd16286724e1ba6df8a903d1b10c87a6"),
    (28, 4, 31, "bca6e76c2ea3ac4837da636c94e60be791d11b5d64293edbff23350f4b02fea3"),
    (16, 16, 4096, "ebcc6a75f579bcee3a1a7135658c1eb7ae3c591e70f4499eb34cd9e0a2ab957f"),
];

fn parity_of(layout: Layout, data: &[u8]) -> Vec<u8> {
    let cell = data.len() / layout.data();
    let mut parity = vec![0; cell * layout.parity()];
    Codec::new(layout).encode(&data.chunks(cell).collect::<Vec<_>>(), &mut parity.chunks_mut(cell).collect::<Vec<_>>());
    parity
}

fn every_layout() -> impl Iterator<Item = Layout> {
    (1..=32).flat_map(|size| (0..=size / 2).map(move |parity| Layout::coded(size, parity).unwrap()))
}

fn random_data(layout: Layout, cell: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut data = vec![0; cell * layout.data()];
    random.fill(&mut data);
    data
}

fn multiply(a: u8, b: u8) -> u8 {
    (0..8).rev().fold(0u8, |product, bit| {
        let doubled = (product << 1) ^ if product & 0x80 == 0 { 0 } else { 0x1d };
        if b >> bit & 1 == 1 { doubled ^ a } else { doubled }
    })
}

#[test]
fn parity_matches_the_reference_vectors() {
    for &(data, parity, cell, expected) in VECTORS {
        let mut input = vec![0; usize::from(data) * cell];
        Shake128::digest_xof(format!("{data}+{parity}"), &mut input);
        let digest = Sha256::digest(parity_of(Layout::coded(data + parity, parity).unwrap(), &input));
        assert_eq!(hex_simd::encode_to_string(digest, hex_simd::AsciiCase::Lower), expected, "{data}+{parity}");
    }
}

#[test]
fn parity_matches_plain_field_arithmetic() {
    let inverses: Vec<u8> = (0..32).map(|a| (0..=255).find(|&b| multiply(a, b) == 1).unwrap_or(0)).collect();
    let cell = 131;
    for layout in every_layout() {
        let data = random_data(layout, cell, &mut fastrand::Rng::with_seed(1));
        let byte = |row: usize, at: usize| {
            (0..layout.data()).fold(0, |sum, column| sum ^ multiply(inverses[row ^ column], data[column * cell + at]))
        };
        let rows = layout.data()..layout.shards();
        let expected: Vec<u8> = rows.flat_map(|row| (0..cell).map(move |at| byte(row, at))).collect();
        assert_eq!(parity_of(layout, &data), expected, "{layout}");
    }
}

#[test]
fn too_few_shards_give_no_decoder() {
    let present: Vec<bool> = (0..16).map(|shard| shard >= 5).collect();
    assert!(Decoder::new(Layout::coded(16, 4).unwrap(), &present, &[0]).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn any_k_shards_rebuild_the_rest(seed: u64, cell in 1usize..5000) {
        let mut random = fastrand::Rng::with_seed(seed);
        for layout in every_layout().filter(|layout| layout.parity() > 0) {
            let data = random_data(layout, cell, &mut random);
            let stripe = [data.clone(), parity_of(layout, &data)].concat();
            let cells: Vec<&[u8]> = stripe.chunks(cell).collect();

            let lost = random.choose_multiple(0..layout.shards(), layout.parity());
            let present: Vec<bool> = (0..layout.shards()).map(|shard| !lost.contains(&shard)).collect();
            let left: Vec<_> = cells.iter().zip(&present).map(|(cell, present)| present.then_some(*cell)).collect();
            let mut rebuilt = vec![0; cell * lost.len()];
            let decoder = Decoder::new(layout, &present, &lost).unwrap();
            decoder.decode(&left, &mut rebuilt.chunks_mut(cell).collect::<Vec<_>>());

            let expected: Vec<&[u8]> = lost.iter().map(|&shard| cells[shard]).collect();
            prop_assert!(rebuilt == expected.concat(), "{layout} without {lost:?}");
        }
    }
}
