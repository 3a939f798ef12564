//! Live settings. The catalog holds each as the text that `config set` takes.

use std::time::Duration;

use bytesize::ByteSize;
use erasure::{Layout, Protection};

use crate::StorageClass;

const DAY: Duration = Duration::from_hours(24);
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `None` leaves it to the size of each set.
    pub parity: Option<u8>,
    pub reduced_parity: u8,
    pub upgrades_parity: bool,
    pub trash_keep: Duration,
    pub upload_keep: Duration,
    /// Shorter only to rehearse rules.
    pub lifecycle_day: Duration,
    pub repair_after: Duration,
    /// In bytes a second.
    pub repair_rate: Option<u64>,
    pub scrub_every: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("there is no setting {0:?}; the settings are {names}", names = Settings::NAMES.join(", "))]
    Unknown(String),
    #[error("{name} cannot be {value:?}; give {expected}")]
    Invalid { name: String, value: String, expected: &'static str },
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parity: None,
            reduced_parity: 1,
            upgrades_parity: true,
            trash_keep: DAY * 3,
            upload_keep: DAY * 7,
            lifecycle_day: DAY,
            repair_after: Duration::from_secs(600),
            repair_rate: None,
            scrub_every: Some(DAY * 30),
        }
    }
}

impl Settings {
    pub const PARITY: &str = "parity";
    pub const REDUCED_PARITY: &str = "parity-reduced";
    pub const PARITY_FAILURE: &str = "parity-failure";
    pub const NAMES: &[&str] = &[
        Self::PARITY,
        Self::REDUCED_PARITY,
        Self::PARITY_FAILURE,
        "lifecycle.day",
        "repair.after",
        "repair.rate",
        "scrub.every",
        "trash.keep",
        "upload.keep",
    ];

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let invalid = |expected| SettingError::Invalid { name: name.into(), value: value.into(), expected };
        let word = value.trim().to_ascii_lowercase();
        let parity = || word.trim_start_matches("ec:").parse().map_err(|_| invalid("a number, such as 4 or EC:4"));
        let duration = || Self::duration(name, value);
        let rate = || {
            word.trim_end_matches("/s")
                .parse::<ByteSize>()
                .map_err(|_| invalid("bytes a second, such as 50MiB, or unlimited"))
        };
        match (name, word.as_str()) {
            ("trash.keep", _) => self.trash_keep = duration()?,
            ("upload.keep", _) => {
                self.upload_keep = Some(duration()?).filter(|keep| !keep.is_zero()).ok_or(invalid("a time above 0"))?
            }
            ("lifecycle.day", _) => {
                let is_fit = |day: &Duration| (Duration::from_secs(1)..=DAY).contains(day);
                self.lifecycle_day = Some(duration()?).filter(is_fit).ok_or(invalid("a time from 1s to 1d"))?
            }
            ("repair.after", _) => self.repair_after = duration()?,
            ("repair.rate", "unlimited") => self.repair_rate = None,
            ("repair.rate", _) => self.repair_rate = Some(rate()?.as_u64()).filter(|&rate| rate > 0),
            ("scrub.every", "never" | "off") => self.scrub_every = None,
            ("scrub.every", _) => self.scrub_every = Some(duration()?).filter(|every| !every.is_zero()),
            (Self::PARITY, "default") => self.parity = None,
            (Self::PARITY, _) => self.parity = Some(parity()?),
            (Self::REDUCED_PARITY, _) => self.reduced_parity = parity()?,
            (Self::PARITY_FAILURE, "upgrade") => self.upgrades_parity = true,
            (Self::PARITY_FAILURE, "ignore") => self.upgrades_parity = false,
            (Self::PARITY_FAILURE, _) => return Err(invalid("upgrade or ignore")),
            _ => return Err(SettingError::Unknown(name.into())),
        }
        Ok(())
    }

    pub fn duration(name: &str, value: &str) -> Result<Duration, SettingError> {
        let duration = humantime::parse_duration(value.trim()).ok().filter(|duration| *duration <= LONGEST);
        // Nothing finer can be shown.
        let duration = duration.map(|exact| Duration::from_millis(exact.as_nanos().div_ceil(1_000_000) as u64));
        duration.ok_or(SettingError::Invalid {
            name: name.into(),
            value: value.into(),
            expected: "a time of up to 100 years, such as 90s, 10m or 3d",
        })
    }

    /// In the largest unit that fits it exactly.
    pub fn show(duration: Duration) -> String {
        let (millis, units) = (duration.as_millis(), [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")]);
        let (size, unit) =
            units.into_iter().find(|&(size, _)| millis >= size && millis % size == 0).unwrap_or((1, "ms"));
        if millis == 0 { "0s".into() } else { format!("{}{unit}", millis / size) }
    }

    /// A default parity shows as a number when all `set_sizes` agree on it.
    pub fn get(&self, name: &str, set_sizes: &[u8]) -> Result<String, SettingError> {
        let parities: Vec<u8> =
            set_sizes.iter().map(|&size| self.parity.unwrap_or(Layout::default_parity(size))).collect();
        Ok(match name {
            Self::PARITY => match parities.split_first() {
                Some((first, rest)) if rest.iter().all(|parity| parity == first) => first.to_string(),
                _ => "default".into(),
            },
            "trash.keep" => Self::show(self.trash_keep),
            "upload.keep" => Self::show(self.upload_keep),
            "lifecycle.day" => Self::show(self.lifecycle_day),
            "repair.after" => Self::show(self.repair_after),
            "repair.rate" => {
                self.repair_rate.map_or("unlimited".into(), |rate| format!("{}/s", ByteSize(rate).display().iec()))
            }
            "scrub.every" => self.scrub_every.map_or("never".into(), Self::show),
            Self::REDUCED_PARITY => self.reduced_parity.to_string(),
            Self::PARITY_FAILURE => if self.upgrades_parity { "upgrade" } else { "ignore" }.into(),
            _ => return Err(SettingError::Unknown(name.into())),
        })
    }

    pub fn protection(&self, class: StorageClass) -> Protection {
        match class {
            StorageClass::Standard => self.parity.map_or(Protection::Default, Protection::Parity),
            StorageClass::Reduced => Protection::ParityUpTo(self.reduced_parity.min(self.parity.unwrap_or(u8::MAX))),
        }
    }

    /// Whether every one of these sets can carry the settings.
    pub fn check(&self, set_sizes: &[u8]) -> Result<(), erasure::LayoutError> {
        for &size in set_sizes {
            self.protection(StorageClass::Standard).layout(size)?;
            if self.reduced_parity != Self::default().reduced_parity {
                Layout::coded(size, self.reduced_parity)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_takes_back_what_it_shows() {
        let mut settings = Settings::default();
        for name in Settings::NAMES {
            settings.set(name, &settings.get(name, &[16, 4]).unwrap()).unwrap();
        }
        assert_eq!(settings, Settings::default());
    }

    #[test]
    fn parity_is_taken_as_people_type_it() {
        for typed in ["6", "EC:6", "ec:6", " 6\r\n"] {
            let mut settings = Settings::default();
            settings.set("parity", typed).unwrap();
            assert_eq!(settings.parity, Some(6), "{typed:?}");
        }
    }
}
