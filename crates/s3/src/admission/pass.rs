//! A caller who has been let in, and the way for an operation to ask what else it may do.

use std::sync::Arc;

use access::{Action, Caller, Client, Decision, Facts, Question, Resource, Subject, Truth, UserId, decide};
use http::HeaderMap;
use master::{Author, Bucket, Credential, Directory};
use s3s::{S3ErrorCode as Code, S3Result};

use super::Visit;
use crate::error::{OrS3, error};

#[derive(Clone)]
pub struct Pass {
    pub directory: Arc<Directory>,
    credential: Option<Arc<Credential>>,
    pub client: Client,
    /// The connection is fit to carry an encryption key.
    pub may_bring_key: bool,
    /// The one in the path, unless that is to be made.
    bucket: Option<Arc<Bucket>>,
    /// What the operation needs, for the version that it names.
    pub action: Action,
    pub is_guest: bool,
    recovery: Option<master::Recovery>,
}

/// A question whose answer is wanted.
#[derive(Clone, Copy)]
pub struct Ask<'a>(pub Question<'a>);

impl Pass {
    pub async fn new(
        visit: &Visit,
        credential: Option<Arc<Credential>>,
        bucket: Option<&str>,
        action: Action,
    ) -> S3Result<Self> {
        let directory = visit.directory().await?.clone();
        let bucket = if let Some(name) = bucket { Some(directory.bucket(name).await.s3()?) } else { None };
        let (client, may_bring_key) = (visit.client, visit.may_bring_key);
        Ok(Self {
            directory,
            credential,
            client,
            may_bring_key,
            bucket,
            action,
            is_guest: true,
            recovery: visit.errand.and_then(|errand| errand.0),
        })
    }

    pub fn caller(&self) -> Option<&Caller> {
        self.credential.as_ref().map(|credential| &credential.caller)
    }

    pub fn bucket(&self) -> &Arc<Bucket> {
        self.bucket.as_ref().expect("the gate has looked up the bucket of an operation on one")
    }

    /// For an anonymous caller, the bucket's owner stands in.
    pub fn user(&self) -> UserId {
        self.caller().map_or_else(|| self.bucket().owner, |caller| caller.user)
    }

    pub fn author(&self) -> Author {
        let name = self.caller().map_or("anonymous", |caller| &caller.name).into();
        Author {
            name,
            address: Some(self.client.address),
            bucket: self.bucket.as_ref().map(|bucket| bucket.id),
            recovery: self.recovery,
        }
    }

    pub fn ask<'a>(&'a self, resource: Resource<'a>, headers: &'a HeaderMap, query: &'a str) -> Ask<'a> {
        let facts = Facts { client: self.client, headers, query, is_partial: false };
        let bucket = self.bucket.as_deref().map(Bucket::rules);
        Ask(Question { caller: self.caller(), action: self.action, resource, bucket, subject: Subject::None, facts })
    }

    pub async fn check_expected_owner(&self, bucket: &Bucket, headers: &HeaderMap, header: &str) -> S3Result {
        match headers.get(header) {
            Some(expected) if *expected != *self.directory.name_of(bucket.owner).await.s3()? => {
                Err(error(Code::AccessDenied, format!("the bucket's owner is not the one in {header}")))
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Ask<'a> {
    pub fn to(self, action: Action) -> Self {
        Self(Question { action, ..self.0 })
    }

    pub fn about(self, subject: Subject<'a>) -> Self {
        Self(Question { subject, ..self.0 })
    }

    pub fn within(self, bucket: &'a Bucket, resource: Resource<'a>) -> Self {
        Self(Question { bucket: Some(bucket.rules()), resource, ..self.0 })
    }

    pub fn with_headers(self, headers: &'a HeaderMap) -> Self {
        Self(Question { facts: Facts { headers, ..self.0.facts }, ..self.0 })
    }

    pub fn with_query(self, query: &'a str) -> Self {
        Self(Question { facts: Facts { query, ..self.0.facts }, ..self.0 })
    }

    /// For a request of which not all is known yet.
    pub fn in_part(self) -> Self {
        Self(Question { facts: Facts { is_partial: true, ..self.0.facts }, ..self.0 })
    }

    pub fn require_no_deny(self) -> S3Result {
        if decide(&self.0).is_denied == Truth::No { Ok(()) } else { Err(self.refusal()) }
    }

    pub fn without_acl(mut self) -> Self {
        self.0.bucket.iter_mut().for_each(|bucket| bucket.acl = None);
        self
    }

    pub fn could_be_allowed(self) -> bool {
        decide(&self.0).is_allowed != Truth::No
    }

    pub fn is_allowed(self) -> bool {
        decide(&self.0).is_allowed == Truth::Yes
    }

    pub fn refusal(self) -> s3s::S3Error {
        error(Code::AccessDenied, self.0.refusal())
    }

    pub(super) fn require_at_least(self, truth: Truth) -> S3Result<Decision> {
        Some(decide(&self.0)).filter(|decision| decision.is_allowed >= truth).ok_or_else(|| self.refusal())
    }

    pub fn require(self) -> S3Result<Decision> {
        self.require_at_least(Truth::Yes)
    }
}
