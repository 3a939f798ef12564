//! One request of a visitor who is logged in.

use std::sync::Arc;

use client::{ClientError, Store, query};
use http::StatusCode;
use maud::{Html, html};
use serde::de::DeserializeOwned;

use crate::session::Session;

/// From a query, and then a form.
#[derive(Default)]
pub struct Fields(pub Vec<(String, String)>);

pub struct Visit {
    pub session: Arc<Session>,
    pub store: Store,
    pub fields: Fields,
    /// Its path and query.
    pub target: String,
    /// Where this visitor reaches S3: a scheme and a host.
    pub s3_address: (String, String),
}

pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    /// The session's key no longer works.
    pub is_of_key: bool,
}

pub type Outcome<T> = Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), is_of_key: false }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<ClientError> for Problem {
    fn from(error: ClientError) -> Self {
        let is_of_key = ["InvalidAccessKeyId", "SignatureDoesNotMatch"].contains(&error.code());
        match error {
            ClientError::Refused { status, message, .. } => Self { status, message, is_of_key },
            other => Self::invalid(other.cause()),
        }
    }
}

impl Fields {
    pub fn add(&mut self, encoded: &[u8]) {
        self.0.extend(form_urlencoded::parse(encoded).into_owned());
    }

    /// Empty if there is none.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }
}

/// A path with those of the parameters that have a value.
pub fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = Vec::from_iter(parameters.iter().copied().filter(|(_, value)| !value.is_empty()));
    if given.is_empty() { path.into() } else { format!("{path}?{}", query(&given)) }
}

impl Visit {
    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name)
    }

    pub fn need(&self, name: &str) -> Outcome<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty()).ok_or_else(|| Problem::invalid(format!("give a {name}")))
    }

    /// The parameter for the version that the request names, if any.
    pub fn version(&self) -> Vec<(&str, &str)> {
        Vec::from_iter(Some(("versionId", self.get("version"))).filter(|(_, id)| !id.is_empty()))
    }

    pub async fn admin<T: DeserializeOwned>(&self, call: &str, arguments: &[(&str, &str)]) -> Outcome<T> {
        Ok(self.store.admin(call, arguments).await?)
    }

    /// Posts `action`, and comes back here. What is fixed goes in its URL, since browsers change line ends in fields.
    pub fn form(&self, action: &str, fixed: &[(&str, &str)], question: Option<&str>, content: Html) -> Html {
        let url = format!("/act?{}", query(&[&[("action", action)], fixed].concat()));
        html! {
            form method="post" action=(url) data-confirm=[question] {
                input type="hidden" name="token" value=(self.session.token);
                input type="hidden" name="back" value=(self.target);
                (content)
            }
        }
    }

    pub fn button(&self, label: &str, action: &str, fixed: &[(&str, &str)]) -> Html {
        self.form(action, fixed, None, html! { button.quiet { (label) } })
    }

    /// Asks `question` first.
    pub fn risky_button(&self, label: &str, action: &str, fixed: &[(&str, &str)], question: &str) -> Html {
        self.form(action, fixed, Some(question), html! { button.quiet.risky { (label) } })
    }
}
