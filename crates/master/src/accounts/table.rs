use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use catalog::View;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::commit::Change;
use crate::{Master, MasterError, keys, record};

/// Records by name, in the catalog and in memory.
pub struct Table<T> {
    letter: u8,
    noun: &'static str,
    most_rows: usize,
    rows: Arc<RwLock<BTreeMap<String, Arc<T>>>>,
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Table<T> {
    pub fn read(view: &dyn View, letter: u8, noun: &'static str, most_rows: usize) -> io::Result<Self> {
        let prefix = keys::account(letter, "");
        let row = |(key, row): (Vec<u8>, T)| (String::from_utf8_lossy(&key[prefix.len()..]).into(), Arc::new(row));
        let rows: BTreeMap<_, _> = record::all(view, &prefix)?.into_iter().map(row).collect();
        Ok(Self { letter, noun, most_rows, rows: Arc::new(rows.into()) })
    }

    pub fn get(&self, name: &str) -> Option<Arc<T>> {
        self.rows.read().get(name).cloned()
    }

    pub fn require(&self, name: &str) -> Result<Arc<T>, MasterError> {
        self.get(name).ok_or_else(|| MasterError::refused(format!("there is no {} {name:?}", self.noun)))
    }

    pub fn matching(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<(String, Arc<T>)> {
        self.rows
            .read()
            .iter()
            .filter(|(_, row)| is_wanted(row))
            .map(|(name, row)| (name.clone(), row.clone()))
            .collect()
    }

    pub fn all(&self) -> Vec<(String, Arc<T>)> {
        self.matching(|_| true)
    }

    pub fn add(&self, change: &mut Change, name: &str, row: T) -> Result<(), MasterError> {
        super::check_name(self.noun, name)?;
        if self.get(name).is_some() {
            return Err(MasterError::refused(format!("the {} {name:?} exists already", self.noun)));
        }
        if self.rows.read().len() >= self.most_rows {
            return Err(MasterError::refused(format!(
                "no {} can be added: the limit is {}",
                self.noun, self.most_rows
            )));
        }
        self.put(change, name, row);
        Ok(())
    }

    pub fn put(&self, change: &mut Change, name: &str, row: T) {
        change.put(&keys::account(self.letter, name), &row);
        let (rows, name) = (self.rows.clone(), name.to_owned());
        change.then(move |_| drop(rows.write().insert(name, Arc::new(row))));
        change.then(Master::revise);
    }

    pub fn remove(&self, change: &mut Change, name: &str) {
        change.batch.delete(&keys::account(self.letter, name));
        let (rows, name) = (self.rows.clone(), name.to_owned());
        change.then(move |_| drop(rows.write().remove(&name)));
        change.then(Master::revise);
    }
}
