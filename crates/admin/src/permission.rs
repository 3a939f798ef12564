//! Asking `access::decide` about an admin call.

use access::{Action, Caller, Client, Facts, Question, Resource, Subject, Truth, UserId, decide};
use http::HeaderMap;
use master::{Author, Bucket, MasterError, Scope};

use crate::arguments::{Arguments, Outcome};
use crate::calls::Need;

pub struct Asker<'a> {
    pub caller: &'a Caller,
    pub client: Client,
}

pub fn resource_of(scope: &Scope) -> Resource<'_> {
    (if scope.is_prefix() { Resource::Prefix } else { Resource::Object })(&scope.bucket, &scope.key)
}

impl Asker<'_> {
    /// Over a prefix, it must be allowed for every key that could be there.
    pub fn require(&self, action: Action, resource: Resource, bucket: Option<&Bucket>, query: &str) -> Outcome<()> {
        let facts = Facts { client: self.client, headers: &HeaderMap::new(), query, is_partial: false };
        let (caller, bucket) = (Some(self.caller), bucket.map(Bucket::rules));
        let subject =
            if matches!(resource, Resource::Store | Resource::Bucket(_)) { Subject::None } else { Subject::Tree };
        let question = Question { caller, action, resource, bucket, subject, facts };
        if decide(&question).is_allowed == Truth::Yes { Ok(()) } else { Err(MasterError::Denied(question.refusal())) }
    }

    pub fn check(&self, need: Need, arguments: &Arguments) -> Outcome<()> {
        let [bucket, key] = ["bucket", "key"].map(|name| arguments.optional(name).unwrap_or_default().to_owned());
        let scope = Scope { bucket, key };
        let (action, resource) = match need {
            Need::AsInS3 => return Ok(()),
            Need::Root if self.caller.user == UserId::ROOT && !self.caller.is_temporary => return Ok(()),
            Need::Root => return Err(MasterError::Denied("only the root key may make this call".into())),
            Need::OnStore(action) => (action, Resource::Store),
            Need::OnBucket(action) => (action, Resource::Bucket(&scope.bucket)),
            Need::OnScope(action) => (action, resource_of(&scope)),
            Need::OnPrefix(action) => (action, Resource::Prefix(&scope.bucket, &scope.key)),
        };
        self.require(action, if scope.bucket.is_empty() { Resource::Store } else { resource }, None, "")
    }

    pub fn author(&self, bucket: Option<&Bucket>) -> Author {
        let (name, address) = (self.caller.name.clone(), Some(self.client.address));
        Author { name, address, bucket: bucket.map(|own| own.id), recovery: None }
    }
}
