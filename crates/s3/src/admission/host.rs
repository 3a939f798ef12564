//! Which bucket a request means.

use http::header::HOST;
use http::request::Parts;
use s3s::S3Result;
use s3s::host::{S3Host, VirtualHost};

/// The domains under which a host names a bucket. Any other host means path style.
#[derive(Clone)]
pub struct Domains(pub Vec<String>);

impl Domains {
    fn bucket_in(&self, host: &str) -> Option<String> {
        let name = host.rsplit_once(':').map_or(host, |(name, _port)| name).to_ascii_lowercase();
        let labels = self.0.iter().filter_map(|domain| name.strip_suffix(domain.as_str()));
        // With one domain under another, the longer wins.
        let bucket = labels.filter(|rest| rest.is_empty() || rest.ends_with('.')).min_by_key(|rest| rest.len());
        bucket?.strip_suffix('.').map(Into::into)
    }

    pub fn bucket_of_host(&self, request: &Parts) -> Option<String> {
        self.bucket_in(request.headers.get(HOST)?.to_str().ok()?)
    }

    /// The bucket, and whether the path goes on to a key. For the requests that s3s does not route.
    pub fn target(&self, request: &Parts) -> Option<(String, bool)> {
        let path = request.uri.path().strip_prefix('/')?;
        match self.bucket_of_host(request) {
            Some(bucket) => Some((bucket, !path.is_empty())),
            None => {
                let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
                (!bucket.is_empty()).then(|| (bucket.into(), !key.is_empty()))
            }
        }
    }
}

impl S3Host for Domains {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> S3Result<VirtualHost<'a>> {
        Ok(self.bucket_in(host).into_iter().fold(VirtualHost::new(host), VirtualHost::with_bucket))
    }
}
