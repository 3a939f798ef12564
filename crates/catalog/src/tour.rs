//! Seeing every key as it is at one instant, in bounded memory, while commits go on.
//!
//! One view for the whole tour would keep in memory all that is written meanwhile. So each step takes a new view,
//! corrects the keys behind it that have changed since the last, and reads a page more. The last view is the instant.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::catalog::Mandate;
use crate::index::Trail;
use crate::tail::{Overlaid, Tail};
use crate::{Catalog, CatalogError, Order, View};

const PAGE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// The tour has come to this record.
    Reached,
    /// It was written behind the tour.
    Added,
    /// It was seen before, and has been deleted or replaced.
    Withdrawn,
}

pub trait Observer: Send + 'static {
    /// `view` is one that has the record. Only its errors may be returned, since any has the index rebuilt.
    fn see(&mut self, sight: Sight, key: &[u8], value: &[u8], view: &dyn View) -> io::Result<()>;
}

pub struct Tour<O> {
    pub observer: O,
    catalog: Arc<Catalog>,
    trail: Arc<Trail>,
    /// The first key that has not been reached.
    cursor: Vec<u8>,
}

/// No key of the master's starts with either.
const FIRST: &[u8] = &[1];
const END: &[u8] = &[u8::MAX];

impl Catalog {
    pub fn tour<O: Observer>(self: &Arc<Self>, observer: O) -> Tour<O> {
        Tour { observer, catalog: self.clone(), trail: self.voter.storage.index.trails.add(), cursor: FIRST.into() }
    }
}

fn overlaid<T>(view: &dyn View, tail: Option<&Tail>, read: impl FnOnce(&dyn View) -> T) -> T {
    match tail {
        Some(tail) => read(&Overlaid(view, tail)),
        None => read(view),
    }
}

impl<O: Observer> Tour<O> {
    pub fn is_over(&self) -> bool {
        self.cursor == END
    }

    pub async fn step(mut self) -> Result<Self, CatalogError> {
        let catalog = self.catalog.clone();
        let (stretch, now) = catalog.voter.storage.index.pin(&self.trail).await.ok_or(CatalogError::NoIndex)?;
        if catalog.ended.is_cancelled() {
            return Err(CatalogError::Deposed);
        } else if stretch.is_none() && self.cursor != FIRST {
            return Err(CatalogError::Outrun);
        }
        let tail = if let Mandate::StandIn(tail) = &catalog.mandate { Some(tail.clone()) } else { None };
        let live = now.live.clone();
        let step = live.scan(move |_| {
            overlaid(&*now.view, tail.as_deref(), |view| {
                if let Some(stretch) = stretch {
                    let behind = stretch.changed.range(..self.cursor.clone());
                    overlaid(&*stretch.from.view, tail.as_deref(), |old| self.correct(behind, old, view))?;
                }
                self.read_page(view)
            })?;
            Ok(self)
        });
        step.await.ok_or(CatalogError::NoIndex)
    }

    pub async fn finish(mut self) -> Result<O, CatalogError> {
        while !self.is_over() {
            self = self.step().await?;
        }
        Ok(self.observer)
    }

    fn correct<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a Vec<u8>>,
        old: &dyn View,
        new: &dyn View,
    ) -> io::Result<()> {
        for key in keys {
            for (sight, view) in [(Sight::Withdrawn, old), (Sight::Added, new)] {
                let mut value = None;
                view.get(key, &mut |found| value = Some(found.to_vec()))?;
                value.map_or(Ok(()), |value| self.observer.see(sight, key, &value, view))?;
            }
        }
        Ok(())
    }

    fn read_page(&mut self, view: &dyn View) -> io::Result<()> {
        let (start, mut bytes) = (std::mem::replace(&mut self.cursor, END.into()), 0);
        view.scan(&start, END, Order::Ascending, &mut |key, value| {
            if bytes >= PAGE_BYTES {
                self.cursor = key.into();
                return Ok(ControlFlow::Break(()));
            }
            bytes += key.len() + value.len();
            self.observer.see(Sight::Reached, key, value, view).map(ControlFlow::Continue)
        })
    }
}
