use master::{BucketAttribute, CorsRule};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{check_text, malformed, set, stored};
use crate::error::error;
use crate::limits;
use crate::operations::{Call, Reply};

const METHODS: [&str; 5] = ["GET", "HEAD", "PUT", "POST", "DELETE"];

fn rule(given: CORSRule) -> S3Result<CorsRule> {
    let rule = CorsRule {
        id: given.id,
        origins: given.allowed_origins,
        methods: given.allowed_methods,
        allowed_headers: given.allowed_headers.unwrap_or_default(),
        exposed_headers: given.expose_headers.unwrap_or_default(),
        max_age_seconds: given.max_age_seconds,
    };
    rule.id.iter().try_for_each(|id| check_text("an id", id, limits::ID_BYTES))?;
    let is_fit = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic()) && text.matches('*').count() <= 1;
    let mut names = rule.origins.iter().chain(&rule.allowed_headers).chain(&rule.exposed_headers);
    let problem = if let Some(method) = rule.methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        format!("the method {method:?} is not one of {}", METHODS.join(", "))
    } else if let Some(name) = names.find(|name| !is_fit(name)) {
        format!("{name:?} is no origin or header: those are ASCII, with no space and at most one *")
    } else if rule.allowed_headers.len() > limits::RULES || rule.max_age_seconds.is_some_and(|seconds| seconds < 0) {
        format!("a rule allows at most {} headers, and its MaxAgeSeconds is not negative", limits::RULES)
    } else {
        return Ok(rule);
    };
    Err(error(Code::InvalidRequest, problem))
}

pub async fn put(call: Call<'_>, input: PutBucketCorsInput) -> Reply<PutBucketCorsOutput> {
    let rules = input.cors_configuration.cors_rules;
    if rules.len() > limits::RULES {
        return Err(malformed(format!("there may be at most {} CORS rules", limits::RULES)));
    }
    set(&call, BucketAttribute::Cors(rules.into_iter().map(rule).collect::<S3Result<_>>()?)).await
}

pub async fn get(call: Call<'_>, _: GetBucketCorsInput) -> Reply<GetBucketCorsOutput> {
    let show = |rule: CorsRule| CORSRule {
        id: rule.id,
        allowed_origins: rule.origins,
        allowed_methods: rule.methods,
        allowed_headers: Some(rule.allowed_headers),
        expose_headers: Some(rule.exposed_headers),
        max_age_seconds: rule.max_age_seconds,
    };
    let rules = stored(call.bucket().attributes.cors(), "NoSuchCORSConfiguration", "CORS rules")?;
    Ok(S3Response::new(GetBucketCorsOutput { cors_rules: Some(rules.iter().cloned().map(show).collect()) }))
}
