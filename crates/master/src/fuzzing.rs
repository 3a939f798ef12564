//! Fuzz targets for the master's calls, records, version ids and settings.

use chunks::Chunk;
use fuzzkit::{record_seeds, round_trips, targets, texts};

use crate::cluster::{Envelope, Notice};
use crate::work::ErrandCall;
use crate::{Bucket, Credential, MasterError, Object, Part, Reading, Settings, TrashVersion, VersionId};

targets! {
    master_calls: call_seeds(),
    master_messages: record_seeds(4),
    master_records: record_seeds(2),
    version_ids: texts(&["null", "00000000000000a7", "trash-20270104T201634Z-17", "trash-99991231T235959Z-0"]),
    settings: texts(&["4", "EC:2", "default", "ignore", "3d", "1h 30m", "1500ms", "1500us", "50MiB/s", "1023", "never"]),
}

fn call_seeds() -> Vec<Vec<u8>> {
    let to_nobody = crate::record::encode(&(false, catalog::Tenure::default(), None::<()>));
    record_seeds(36).iter().map(|call| [&to_nobody[..], call].concat()).collect()
}

fn master_calls(bytes: &[u8]) -> bool {
    round_trips::<Envelope>(bytes)
}

fn master_messages(bytes: &[u8]) -> bool {
    round_trips::<(u64, Notice)>(bytes);
    round_trips::<Result<Reading, MasterError>>(bytes);
    round_trips::<Result<Credential, MasterError>>(bytes);
    round_trips::<ErrandCall>(bytes)
}

fn master_records(bytes: &[u8]) -> bool {
    round_trips::<Bucket>(bytes);
    round_trips::<Chunk>(bytes);
    round_trips::<Part>(bytes);
    round_trips::<Object>(bytes)
}

/// A version has one name, or a policy that names it could be passed by with another.
fn version_ids(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let shown = [VersionId::parse(&text).map(|id| id.to_string()), TrashVersion::parse(&text).map(|id| id.to_string())];
    shown.iter().flatten().for_each(|shown| assert_eq!(*shown, text));
    shown != [None, None]
}

/// A refused value changes nothing, and what is shown of one that is taken can be set again.
fn settings(bytes: &[u8]) -> bool {
    let is_taken = |name: &&&str| {
        let (mut first, mut second) = (Settings::default(), Settings::default());
        if first.set(name, &String::from_utf8_lossy(bytes)).is_err() {
            assert_eq!(first, second);
            return false;
        }
        second.set(name, &first.get(name, &[16, 4]).unwrap()).unwrap();
        // A rate is shown rounded.
        assert_eq!(first.repair_rate.take().is_some(), second.repair_rate.take().is_some());
        assert_eq!(first, second);
        true
    };
    Settings::NAMES.iter().filter(is_taken).count() > 0
}
