//! Keeping the wanted number of mirrors current, and clearing away what they have outlived.

use std::cmp::Reverse;
use std::sync::Arc;

use drive::{CATALOG_DIRECTORY, Drive, DriveError, LocalDrive, Pending};
use futures::future::join_all;

use super::list::MirrorId;
use super::mirror::{MIRROR_PREFIX, Mirror, Standing};
use super::{DRAFT, Files, Mirrors, Span};

impl Mirrors {
    /// True if the mirrors are now as wanted.
    pub async fn upkeep(&self) -> bool {
        let _copying = self.copying.lock().await;
        // Any drive may have to take a mirror or the index. The log grows as long as the checkpoint, and the next is
        // written beside both.
        let catalog_bytes = 3 * self.files(|files| files.checkpoint_bytes());
        self.drives.online().iter().for_each(|drive| drive.keep_free_for_catalog(catalog_bytes));
        self.revive_listed().await;
        self.add_missing().await;
        self.retire_surplus();
        let mut roster = self.roster.lock().await;
        let Some(current) = self.settle(&mut roster).await else { return false };
        roster.spread().await;
        let era = roster.era();
        drop(roster);
        let drives = self.drives.online();
        if super::replaced::set_aside(&drives, era).await {
            self.sweep(&current, &drives).await;
        }
        current.len() >= self.wanted().copies
    }

    /// Catches up the mirrors that are still on the list. After a start, that is all of them.
    async fn revive_listed(&self) {
        let listed = self.roster.lock().await.mirrors().to_vec();
        for id in listed {
            let known = self.state.lock().mirrors.iter().find(|mirror| mirror.id == id).cloned();
            let has_others = !self.current().is_empty();
            let is_spoiled = |known: &Mirror| known.standing() == Standing::Damaged || known.is_starved();
            if known.is_some_and(|known| known.is_current() || (is_spoiled(&known) && has_others)) {
                continue;
            }
            if let Some(drive) = self.drives.get(id.drive) {
                let mirror = Mirror::new(id, drive);
                self.enrol(&mirror);
                self.join(&mirror).await;
            }
        }
    }

    /// Offers the mirror to readers, in place of its former self.
    fn enrol(&self, mirror: &Arc<Mirror>) {
        let mirrors = &mut self.state.lock().mirrors;
        match mirrors.iter_mut().find(|known| known.id == mirror.id) {
            Some(known) => *known = mirror.clone(),
            None => mirrors.push(mirror.clone()),
        }
    }

    async fn add_missing(&self) {
        let wanted = self.wanted();
        let mut at_home = self.current();
        at_home.retain(|mirror| wanted.home.includes(&*mirror.drive));
        let mut candidates = self.drives.online();
        candidates.retain(|drive| wanted.home.includes(&**drive) && at_home.iter().all(|m| m.id.drive != drive.id()));
        candidates.sort_by_key(|drive| (drive.is_slow(), Reverse(drive.room_bytes() >> 30)));
        let mut copies = at_home.len();
        for drive in candidates {
            if copies >= wanted.copies {
                break;
            }
            let mirror = Mirror::new(
                MirrorId { voter: self.voter, drive: drive.id(), copy: u64::from_le_bytes(self.random.bytes()) },
                drive,
            );
            if mirror.create().await.is_some() && self.join(&mirror).await.is_some() {
                copies += 1;
            } else {
                let path = format!("{CATALOG_DIRECTORY}/{}", Mirror::directory_name(mirror.id));
                let _ = mirror.drive.run(move |drive| drive.directory().remove(&path)).await;
            }
        }
    }

    fn retire_surplus(&self) {
        let wanted = self.wanted();
        let (at_home, away): (Vec<_>, Vec<_>) =
            self.current().into_iter().partition(|mirror| wanted.home.includes(&*mirror.drive));
        if at_home.len() >= wanted.copies {
            at_home[wanted.copies..].iter().chain(&away).for_each(|mirror| mirror.set_standing(Standing::Behind));
        }
    }

    /// Copies what the mirror lacks and makes it current. Commits wait only while the last few frames are copied.
    async fn join(&self, mirror: &Arc<Mirror>) -> Option<()> {
        let files = self.files(|files| files.clone());
        let names: Vec<String> = files.spans().map(|span| span.name).collect();
        mirror.remove_where(move |name| names.iter().all(|wanted| wanted != name)).await?;
        let inventory = mirror.inventory().await?;
        mirror.set_end(inventory.tip.end.min(files.end));
        // After a failed sync its last frames can be read, and no later sync stores them. So their file is made anew.
        let mut held = inventory.names.clone();
        held.retain(|name| files.spans().all(|span| span.name != *name || !files.reaches(&span, mirror.end())));
        if self.fill(mirror, &files, &held).await.is_none() {
            // A file with a hole cannot be copied. It will do until the checkpoint that replaces it.
            self.has_hole.borrow().then_some(())?;
            self.fill(mirror, &files, &inventory.names).await?;
        }
        let _roster = self.roster.lock().await;
        let held: Vec<String> = files.spans().map(|span| span.name).collect();
        self.fill(mirror, &self.files(|files| files.clone()), &held).await?;
        mirror.set_standing(Standing::Current);
        self.enrol(mirror);
        Some(())
    }

    async fn fill(&self, mirror: &Arc<Mirror>, files: &Files, held: &[String]) -> Option<()> {
        let log_end = mirror.end();
        for span in files.spans() {
            if !held.contains(&span.name) {
                self.copy(mirror, &span, 0, DRAFT).await?;
            } else if files.reaches(&span, log_end + 1) {
                self.copy(mirror, &span, log_end.saturating_sub(span.place), &span.name).await?;
            }
        }
        mirror.set_end(files.end);
        Some(())
    }

    async fn copy(&self, mirror: &Arc<Mirror>, span: &Span, mut offset: u64, into: &str) -> Option<()> {
        while offset < span.length {
            let frames = self.read(span, offset).await?.raw;
            let length = frames.len() as u64;
            mirror.write(into.into(), offset, frames).await?;
            offset += length;
        }
        mirror.finish(into.into(), span.name.clone()).await
    }

    /// Call only when `current` is the list that counts.
    async fn sweep(&self, current: &[Arc<Mirror>], drives: &[Arc<LocalDrive>]) {
        let files = Arc::new(self.files(|files| files.clone()));
        let outlived = current.iter().map(|mirror| {
            let files = files.clone();
            mirror.remove_where(move |name| name == DRAFT || files.has_outlived(name))
        });
        join_all(outlived).await;
        let prefix = if self.is_seated() { MIRROR_PREFIX.into() } else { Mirror::prefix_of(self.voter) };
        let unlisted = drives.iter().map(|drive| {
            let own = current.iter().find(|mirror| mirror.id.drive == drive.id());
            remove_others(drive, prefix.clone(), own.map(|mirror| Mirror::directory_name(mirror.id)))
        });
        join_all(unlisted).await;
    }
}

/// Removes what starts with `prefix` from a drive's catalog directory, except `keep`.
pub fn remove_others(drive: &Arc<LocalDrive>, prefix: String, keep: Option<String>) -> Pending<Result<(), DriveError>> {
    drive.run(move |drive| {
        // Whatever stays is only clutter, and the next sweep tries again.
        for name in drive.directory().list(CATALOG_DIRECTORY).unwrap_or_default() {
            if name.starts_with(&prefix) && Some(&name) != keep.as_ref() {
                let _ = drive.directory().remove(&format!("{CATALOG_DIRECTORY}/{name}"));
            }
        }
        Ok(())
    })
}
