//! What a fixture must answer. A later build may say more, but nothing else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::*;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    commands: BTreeMap<String, Value>,
    requests: Vec<Request>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    /// A method and a target.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    /// Access key and secret, if not root's.
    pub key: Option<(String, String)>,
    pub status: u16,
    pub answer_headers: BTreeMap<String, String>,
    /// The MD5 of the answer's body, written as an ETag.
    pub digest: Option<String>,
    /// What the answer's body has, in this order.
    pub phrases: Vec<String>,
}

fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, value)| includes(&found[name], value)),
        (Value::Array(all), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| all.iter().any(|one| includes(one, wanted)))
        }
        _ => found == expected,
    }
}

impl Manifest {
    pub fn expect(&mut self, line: impl Into<String>, status: u16) -> &mut Request {
        self.requests.push_mut(Request { line: line.into(), status, ..Request::default() })
    }

    pub fn object(&mut self, target: &str, body: &[u8]) -> &mut Request {
        let request = self.expect(format!("GET {target}"), 200);
        request.digest = Some(etag_of(body));
        request
    }

    /// Each element that has text, as the server gives it now.
    pub async fn document(&mut self, s3: &S3, target: &str) {
        let text = s3.call(&format!("GET {target}")).await.expect(200).text();
        let leaves =
            text.split('<').filter(|element| element.split_once('>').is_none_or(|(_, text)| !text.trim().is_empty()));
        let phrases: Vec<String> = leaves.filter(|leaf| !leaf.is_empty()).map(Into::into).collect();
        assert!(!phrases.is_empty(), "{target} says nothing");
        self.expect(format!("GET {target}"), 200).phrases = phrases;
    }

    /// As it prints now.
    pub fn command(&mut self, server: &Server, line: &str) {
        self.expect_output(line, server.json(line));
    }

    pub fn expect_output(&mut self, line: &str, part: Value) {
        self.commands.insert(line.into(), part);
    }

    pub async fn verify(&self, server: &Server) {
        for (line, expected) in &self.commands {
            let found = server.json(line);
            assert!(includes(&found, expected), "`{line}` gave {found:#}, and not {expected:#}");
        }
        for request in &self.requests {
            request.verify(server).await;
        }
    }
}

impl Request {
    pub fn sending(&mut self, headers: &[(&str, impl ToString)]) -> &mut Self {
        self.headers.extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    pub fn answering(&mut self, headers: &[(&str, impl ToString)]) -> &mut Self {
        self.answer_headers.extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    async fn verify(&self, server: &Server) {
        let own = self.key.as_ref().map(|(access, secret)| S3::with_key(&server.url, access, secret, None));
        let call = own.as_ref().unwrap_or(&server.s3).call(&self.line);
        let answer = self.headers.iter().fold(call, |call, (name, value)| call.header(name, value)).await;
        let (line, text) = (&self.line, answer.text());
        assert_eq!(answer.status, self.status, "{line}: {text:.600}");
        for (name, value) in &self.answer_headers {
            assert_eq!(answer.header(name), value, "{line}: {name}");
        }
        assert!(self.digest.as_ref().is_none_or(|digest| *digest == etag_of(&answer.body)), "{line} has wrong bytes");
        self.phrases.iter().fold(text.as_str(), |rest, phrase| {
            rest.split_once(phrase).unwrap_or_else(|| panic!("{line} lacks {phrase:?}: {text}")).1
        });
    }
}
