//! Who is logged in. Sessions are in this node's memory, so a log-out or a restart ends them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::Key;
use maud::Html;
use parking_lot::Mutex;
use seams::Random;
use tokio::time::Instant;

pub const LIFE: Duration = Duration::from_hours(12);
const MOST_FOR_ONE_KEY: usize = 32;
const MOST_SESSIONS: usize = 10_000;

pub struct Session {
    pub key: Key,
    /// Every change must bring it. A cookie alone proves little: a page from the S3 port counts as the same site.
    pub token: String,
    /// What the last change came to, until the next page has shown it.
    pub outcome: Mutex<Option<Html>>,
    began: Instant,
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Arc<Session>>>);

fn secret(random: &(dyn Random + 'static)) -> String {
    hex_simd::encode_to_string(random.bytes::<24>(), hex_simd::AsciiCase::Lower)
}

impl Sessions {
    /// Returns its id. At a limit, the oldest ends.
    pub fn begin(&self, key: Key, random: &(dyn Random + 'static)) -> String {
        let (id, mut all) = (secret(random), self.0.lock());
        all.retain(|_, session| session.began.elapsed() < LIFE);
        let has_many = all.values().filter(|own| own.key.access == key.access).count() >= MOST_FOR_ONE_KEY;
        if has_many || all.len() >= MOST_SESSIONS {
            let rivals = all.iter().filter(|(_, own)| !has_many || own.key.access == key.access);
            let oldest = rivals.min_by_key(|(_, own)| own.began).map(|(id, _)| id.clone());
            oldest.map(|id| all.remove(&id));
        }
        let session = Session { key, token: secret(random), outcome: Mutex::default(), began: Instant::now() };
        all.insert(id.clone(), session.into());
        id
    }

    pub fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.0.lock().get(id).filter(|session| session.began.elapsed() < LIFE).cloned()
    }

    pub fn end(&self, session: &Arc<Session>) {
        self.0.lock().retain(|_, own| !Arc::ptr_eq(own, session));
    }
}
