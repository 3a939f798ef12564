//! A call's arguments, from its query.

use std::fmt::Display;
use std::str::FromStr;

use http::Uri;
use master::MasterError;

pub type Outcome<T> = Result<T, MasterError>;

pub struct Arguments(Vec<(String, String)>);

pub fn refused(reason: impl Display) -> MasterError {
    MasterError::Refused(reason.to_string())
}

impl Arguments {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Outcome<&str> {
        self.optional(name).ok_or_else(|| refused(format!("the call needs the argument {name}")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let parse = |value: &str| {
            value.parse().map_err(|_| refused(format!("{name} cannot be {value:?}; give a number in range")))
        };
        self.optional(name).map(parse).transpose()
    }
}
