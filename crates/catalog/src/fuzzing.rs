//! Fuzz targets for the catalog's files, and for the calls between voters.

use bytes::Bytes;
use drive::Buffers;
use fuzzkit::{Input, noise, record_seeds, round_trips, targets};

use crate::frame::{self, Parsed};
use crate::host::{Call, Notice};
use crate::log::Head;
use crate::mirrors::{Files, MirrorList, Segment, Tip};
use crate::raft::{Entry, Progress};
use crate::{Batch, CatalogError};

targets! {
    catalog_frames: noise(),
    catalog_batch: noise(),
    checkpoint_batch: [0, 1, 40].map(|puts| sample(puts).compress()).into(),
    catalog_file_names: [
        vec![segment(1, 0, 0)],
        vec![segment(1, 0x1000, 7), segment(2, 0x3000, 5), segment(3, 0x3000, 5)],
        vec!["checkpoint-0000000000000006-0000000000002000".into(), segment(2, 0x2000, 3)],
    ].map(|names| names.join("/").into_bytes()).into(),
    log_records: record_seeds(2),
    mirror_list: record_seeds(2),
    catalog_messages: record_seeds(4),
}

fn segment(run: u64, start: u64, first_index: u64) -> String {
    Segment { run, start, first_index, follows: 1 }.name()
}

fn sample(puts: u8) -> Batch {
    let mut batch = Batch::default();
    (0..puts).for_each(|number| batch.put(&[b'k', number], b"a value that repeats"));
    batch
}

/// Exactly the frames before a cut or the first damage are read, and none in another place.
fn catalog_frames(bytes: &[u8]) -> bool {
    let (input, buffers) = (&mut Input(bytes), Buffers::new(1 << 16).unwrap());
    let (place, mut sound, mut written) = (input.u64() >> 1, Vec::new(), Vec::new());
    for value in input.list(3, |input| input.bytes(8).repeat(input.pick(&[1, 509, 510, 1100]))) {
        let (value, start) = (serde_bytes::Bytes::new(&value), sound.len());
        sound.extend_from_slice(&frame::encode(&buffers, place + start as u64, &value));
        written.push((postcard::to_vec(value).unwrap(), start..sound.len()));
    }
    assert_eq!(frame::leading(&sound.clone().into(), place + 1).1, 0);

    let mut read = sound.clone();
    match input.below(3) {
        0 => read.truncate(input.below(sound.len() + 1)),
        1 => input.damage(&mut read),
        _ => written.last().into_iter().for_each(|(_, span)| input.damage(&mut read[span.start..][..24])),
    }
    // The padding is not covered.
    let whole = written.iter().take_while(|(payload, span)| {
        let covered = span.start..span.start + frame::HEADER_BYTES + payload.len();
        span.end <= read.len() && read[covered.clone()] == sound[covered]
    });
    let end = whole.clone().last().map_or(0, |(_, span)| span.end);
    let expected = (whole.map(|(payload, _)| Bytes::from(payload.clone())).collect(), end);
    assert_eq!(frame::leading(&read.into(), place), expected);
    match frame::parse(bytes, place) {
        Parsed::Partial(needed) => assert!(needed > bytes.len()),
        Parsed::Whole { frame_bytes, .. } => assert!(frame_bytes <= bytes.len()),
        Parsed::Invalid | Parsed::NewerFormat(_) => {}
    }
    end > 0
}

fn batch_of<'a>(edits: impl IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> Batch {
    let mut batch = Batch::default();
    for (key, value) in edits {
        match value {
            Some(value) => batch.put(key, value),
            None => batch.delete(key),
        }
    }
    batch
}

/// Edits come back in order, however they were joined.
fn catalog_batch(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let edits = input.list(9, |input| (input.bytes(9), input.flag().then(|| input.bytes(200))));
    let (first, second) = edits.split_at(input.below(edits.len() + 1));
    let mut batch = batch_of(first.iter().copied());
    batch.extend(&batch_of(second.iter().copied()));
    assert_eq!(Vec::from_iter(batch.edits()), edits);
    assert_eq!(Batch::decompress(&batch.compress()), Some(batch));
    !edits.is_empty()
}

fn checkpoint_batch(bytes: &[u8]) -> bool {
    let Some(batch) = Batch::decompress(bytes) else { return false };
    assert_eq!(bytes[..4], (batch.size_bytes() as u32).to_le_bytes(), "it has not the size that it announced");
    assert!(batch_of(batch.edits()).edits().eq(batch.edits()));
    assert_eq!(Batch::decompress(&batch.compress()), Some(batch));
    true
}

/// Whatever a mirror's directory holds, the catalog is made of files that are there, and they join up.
fn catalog_file_names(bytes: &[u8]) -> bool {
    let names = Vec::from_iter(String::from_utf8_lossy(bytes).split('/').map(String::from));
    let end = Tip { run: 3, end: 0x8000 };
    let files = Files::from_names(names.iter(), end);
    assert_eq!(Files::from_names(names.iter().rev(), end), files);
    for span in files.spans() {
        assert!(names.contains(&span.name) && !files.has_outlived(&span.name), "{span:?}");
    }
    let log = files.spans().skip(files.checkpoint.iter().len());
    assert_eq!(log.map(|span| span.length).sum::<u64>(), files.log_bytes());
    files.spans().next().is_some()
}

fn log_records(bytes: &[u8]) -> bool {
    round_trips::<Progress>(bytes);
    round_trips::<(Head, Vec<Entry>)>(bytes)
}

fn mirror_list(bytes: &[u8]) -> bool {
    round_trips::<MirrorList>(bytes)
}

fn catalog_messages(bytes: &[u8]) -> bool {
    round_trips::<(u64, Notice)>(bytes);
    round_trips::<Result<(), CatalogError>>(bytes);
    round_trips::<Result<Option<Batch>, ()>>(bytes);
    round_trips::<Call>(bytes)
}
