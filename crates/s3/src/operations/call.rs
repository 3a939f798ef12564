//! What every operation is handed: the request, who made it, and the store.

use std::sync::Arc;

use access::{Action, Resource, Subject, UserId};
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use master::{Author, Bucket, MasterError, Name, Namespace, Reading, Selection, TrashVersion, VersionId, Which};
use s3s::{S3ErrorCode as Code, S3Request, S3Result, TrailingHeaders, dto};

use super::Gateway;
use crate::admission::{Ask, Pass};
use crate::error::{IntoS3, OrS3, custom, error};
use crate::{metadata, retention};

pub struct Call<'a> {
    pub gateway: &'a Gateway,
    pub pass: Pass,
    pub headers: HeaderMap,
    pub uri: Uri,
    pub trailers: Option<TrailingHeaders>,
}

/// An object that is to be read.
pub struct Source {
    pub bucket: Arc<Bucket>,
    pub name: Name,
    pub which: Which,
    /// What it takes to read it, for the version that is named.
    pub action: Action,
    /// In place of the request's, for a policy that tests the version.
    query: String,
}

pub fn version_id(text: &str) -> S3Result<VersionId> {
    VersionId::parse(text).ok_or_else(|| error(Code::InvalidArgument, "the version id is not one that this store gave"))
}

pub fn version_query(version: Option<&str>) -> String {
    version.map(|version| format!("versionId={version}")).unwrap_or_default()
}

impl<'a> Call<'a> {
    pub fn of<T>(gateway: &'a Gateway, mut request: S3Request<T>) -> (Self, T) {
        let pass = request.extensions.remove().expect("the gate gives one to each request that it lets through");
        (
            Self { gateway, pass, headers: request.headers, uri: request.uri, trailers: request.trailing_headers },
            request.input,
        )
    }

    pub fn namespace(&self) -> S3Result<&'a dyn Namespace> {
        Ok(self.gateway.store()?.namespace())
    }

    pub fn bucket(&self) -> &Bucket {
        self.pass.bucket()
    }

    pub fn author(&self) -> Author {
        self.pass.author()
    }

    pub fn query(&self) -> &str {
        self.uri.query().unwrap_or_default()
    }

    /// About a key of the request's bucket.
    pub fn ask<'b>(&'b self, key: &'b str) -> Ask<'b> {
        self.pass.ask(Resource::Object(&self.bucket().name, key), &self.headers, self.query())
    }

    pub fn bypasses_governance(&self, ask: Ask) -> bool {
        let is_asked =
            self.headers.get(retention::BYPASS).is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(b"true"));
        is_asked && ask.to(Action::BypassGovernanceRetention).is_allowed()
    }

    pub async fn name_of(&self, user: UserId) -> S3Result<Arc<str>> {
        self.pass.directory.name_of(user).await.s3()
    }

    pub async fn owner(&self, user: UserId) -> S3Result<dto::Owner> {
        let name = self.name_of(user).await?;
        Ok(dto::Owner { id: Some(name.to_string()), display_name: Some(name.to_string()) })
    }

    /// The object in the request's path.
    pub fn target(&self, key: String, version: Option<&str>) -> S3Result<Source> {
        self.source(self.pass.bucket().clone(), key, version, self.pass.action)
    }

    /// A `version` from the trash takes a permission of its own, whoever may read the live objects.
    pub fn source(&self, bucket: Arc<Bucket>, key: String, version: Option<&str>, action: Action) -> S3Result<Source> {
        let which = match version.map(|text| (text, TrashVersion::parse(text))) {
            None => Which::Current,
            Some((_, Some(hidden))) => Which::Trashed(hidden),
            Some((text, None)) => Which::Version(version_id(text)?),
        };
        let (name, action) =
            (Name { bucket: bucket.name.clone(), key }, version.map_or(action, |_| action.of_version()));
        let source = Source { bucket, name, which, action, query: version_query(version) };
        if matches!(which, Which::Trashed(_)) {
            source.ask(self).to(Action::ReadTrash).require()?;
        }
        Ok(source)
    }

    /// The only way for an operation to get an object that it shows or copies.
    pub async fn read(&self, source: &Source, selection: Selection, wants_bytes: bool) -> S3Result<Reading> {
        match self.namespace()?.read(&source.name, source.which, selection, wants_bytes).await {
            Ok(reading) => source.ask(self).about(reading.object.subject()).require().map(|_| reading),
            Err(absence) => Err(source.explain(self, absence)),
        }
    }
}

impl Source {
    pub fn ask<'a>(&'a self, call: &'a Call) -> Ask<'a> {
        let resource = Resource::Object(&self.name.bucket, &self.name.key);
        call.pass.ask(resource, &call.headers, &self.query).within(&self.bucket, resource).to(self.action)
    }

    /// That a key is missing is told to those who may list it, or could read it whatever it were.
    fn explain(&self, call: &Call, absence: MasterError) -> s3s::S3Error {
        if !matches!(absence, MasterError::NoSuchKey | MasterError::NoSuchVersion | MasterError::Deleted(_)) {
            return absence.into_s3();
        }
        let prefix = form_urlencoded::Serializer::new(String::new()).append_pair("prefix", &self.name.key).finish();
        let list = self.ask(call).within(&self.bucket, Resource::Bucket(&self.name.bucket)).with_query(&prefix);
        let is_trusted = call.pass.caller().is_some() && self.ask(call).about(Subject::Unread).is_allowed();
        if !is_trusted && !list.to(Action::ListBucket).is_allowed() {
            return self.ask(call).refusal();
        }
        let MasterError::Deleted(marker) = absence else { return absence.into_s3() };
        let mut headers = HeaderMap::new();
        headers.insert("x-amz-delete-marker", HeaderValue::from_static("true"));
        metadata::add_version(&mut headers, marker.version.id());
        let mut refusal = match self.which {
            Which::Current => absence.into_s3(),
            _ => custom("MethodNotAllowed", StatusCode::METHOD_NOT_ALLOWED, "that version is a delete marker"),
        };
        refusal.set_headers(headers);
        refusal
    }

    /// What an answer calls the version that was read.
    pub fn version(&self, summary: &master::Summary) -> Option<VersionId> {
        (self.bucket.is_versioned() && !matches!(self.which, Which::Trashed(_))).then(|| summary.version.id())
    }
}
