//! Who is calling, which bucket they mean, and whether they may go on.

use std::sync::Arc;

use async_trait::async_trait;
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{S3Auth, SecretKey};
use s3s::host::{S3Host, VirtualHost};
use s3s::{S3ErrorCode as Code, S3Result};

use crate::error::error;
use crate::guard::{self, BodyWatch};

#[derive(Clone)]
pub struct RootKey {
    pub user: String,
    pub password: String,
}

#[async_trait]
impl S3Auth for RootKey {
    async fn get_secret_key(&self, access_key: &str) -> S3Result<SecretKey> {
        if access_key != self.user {
            return Err(error(Code::InvalidAccessKeyId, "the access key is not known"));
        }
        Ok(self.password.as_str().into())
    }
}

/// Runs after the signature is checked, and before any of the body is read.
pub struct Gate {
    pub owner: String,
}

#[async_trait]
impl S3Access for Gate {
    async fn check(&self, request: &mut S3AccessContext<'_>) -> S3Result {
        if request.credentials().is_none() {
            return Err(error(Code::AccessDenied, "the request is not signed"));
        }
        let operation = guard::check_features(request.s3_op().name(), request.uri(), request.headers())?;
        for name in ["x-amz-expected-bucket-owner", "x-amz-source-expected-bucket-owner"] {
            if request.headers().get(name).is_some_and(|expected| *expected != self.owner) {
                return Err(error(Code::AccessDenied, format!("the bucket's owner is not the one in {name}")));
            }
        }
        if operation.takes_xml()
            && let Some(watch) = request.extensions_mut().get::<Arc<BodyWatch>>().cloned()
        {
            watch.expect_xml(operation, request.headers()).await?;
        }
        Ok(())
    }
}

/// The domains under which a host names a bucket. Any other host means path style.
pub struct Domains(pub Vec<String>);

impl S3Host for Domains {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> S3Result<VirtualHost<'a>> {
        let name = host.rsplit_once(':').map_or(host, |(name, _port)| name).to_ascii_lowercase();
        let labels = self.0.iter().filter_map(|domain| name.strip_suffix(domain.as_str()));
        // With one domain under another, the longer wins.
        let bucket = labels.filter(|rest| rest.is_empty() || rest.ends_with('.')).min_by_key(|rest| rest.len());
        Ok(match bucket.and_then(|bucket| bucket.strip_suffix('.')) {
            Some(bucket) => VirtualHost::new(host).with_bucket(bucket.to_owned()),
            None => VirtualHost::new(host),
        })
    }
}
