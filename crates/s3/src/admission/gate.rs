//! What s3s calls: for a secret key, and after it has checked the signature.

use std::sync::Arc;

use access::{Action, Resource, Subject, Truth};
use async_trait::async_trait;
use s3s::S3Result;
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{S3Auth, SecretKey};
use s3s::path::S3Path;

use super::routes::Known;
use super::{Body, Pass, Route, Visit};
use crate::error::not_implemented;
use crate::guard::{self, BodyWatch};

pub struct Gate;

#[async_trait]
impl S3Auth for Gate {
    async fn get_secret_key(&self, access_key: &str) -> S3Result<SecretKey> {
        let visit = Visit::current();
        let credential = visit.credential(access_key, visit.token.as_deref()).await?;
        Ok(visit.claimed.get_or_init(|| credential).secret.as_str().into())
    }
}

fn judge(pass: &Pass, route: &Route, request: &S3AccessContext<'_>) -> S3Result<access::Decision> {
    let resource = match request.s3_path() {
        S3Path::Root => Resource::Store,
        S3Path::Bucket { bucket } if route.action == Action::DeleteObject => Resource::Prefix(bucket, ""),
        S3Path::Bucket { bucket } => Resource::Bucket(bucket),
        S3Path::Object { bucket, key } => Resource::Object(bucket, key),
    };
    let ask = pass.ask(resource, request.headers(), request.uri().query().unwrap_or_default());
    let ask = if route.known == Known::Later { ask.in_part() } else { ask };
    let may_be = |ask: super::Ask| ask.require_at_least(Truth::Maybe);
    match route.known {
        Known::AtOnce => ask.require(),
        Known::AsNew => ask.about(Subject::New).require(),
        Known::Later if route.action == Action::DeleteObject => {
            may_be(ask.to(Action::DeleteObjectVersion)).or_else(|_| may_be(ask.to(Action::DeleteObject)))
        }
        Known::WithObject | Known::Later => may_be(ask.about(Subject::Unread)),
    }
}

fn note_subject(visit: &Visit, request: &S3AccessContext<'_>) {
    request.s3_path().get_bucket_name().inspect(|bucket| visit.note("bucket", bucket));
    request.s3_path().get_object_key().inspect(|key| visit.note("key", key));
    visit.note_parameters(request.uri().query().unwrap_or_default());
    for source in ["x-amz-copy-source", "x-amz-rename-source"].iter().filter_map(|name| request.headers().get(*name)) {
        visit.note("source", &String::from_utf8_lossy(source.as_bytes()));
    }
}

#[async_trait]
impl S3Access for Gate {
    async fn check(&self, request: &mut S3AccessContext<'_>) -> S3Result {
        let (visit, name) = (Visit::current(), request.s3_op().name());
        let route = Route::named(name).ok_or_else(|| not_implemented(name))?;
        let credential = visit.claimed.get().cloned();
        visit.name(route.name, credential.as_deref());
        if visit.is_watched {
            note_subject(&visit, request);
        }
        let names_version =
            guard::check_features(route, request.method(), request.uri(), request.headers(), visit.client.signing)?;
        let action = if names_version { route.action.of_version() } else { route.action };
        let bucket = request.s3_path().get_bucket_name().filter(|_| action != Action::CreateBucket);
        let mut pass = Pass::new(&visit, credential, bucket, action).await?;
        pass.is_guest = judge(&pass, route, request)?.is_guest;
        if bucket.is_some() {
            pass.check_expected_owner(pass.bucket(), request.headers(), "x-amz-expected-bucket-owner").await?;
        }
        if route.body != Body::Streamed
            && let Some(watch) = request.extensions_mut().get::<Arc<BodyWatch>>().cloned()
        {
            watch.expect_document(route, request.headers())?;
        }
        request.extensions_mut().insert(pass);
        Ok(())
    }
}
