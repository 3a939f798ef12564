//! AssumeRole. There are no roles: a temporary key acts as its user, within the policy that it was asked for with.

use std::sync::Arc;
use std::time::Duration;

use access::{Action, Policy, Resource};
use http::StatusCode;
use master::Credential;
use s3s::{Body, S3ErrorCode as Code, S3Request, S3Result};

use crate::admission::{Pass, Visit};
use crate::error::{OrS3, custom, error, not_implemented};
use crate::limits;
use crate::xml::Xml;

const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";
const USUAL_LIFE: Duration = Duration::from_hours(1);

fn invalid(code: &'static str, message: impl std::fmt::Display) -> s3s::S3Error {
    custom(code, StatusCode::BAD_REQUEST, message)
}

fn life(seconds: &str) -> S3Result<Duration> {
    let range = limits::SESSION_SECONDS;
    let seconds = seconds.parse().ok().filter(|seconds| range.contains(seconds));
    let message = || invalid("ValidationError", format!("DurationSeconds is {} to {}", range.start(), range.end()));
    seconds.map(Duration::from_secs).ok_or_else(message)
}

fn policy(text: &str) -> S3Result<Policy> {
    if text.len() > limits::SESSION_POLICY_BYTES {
        return Err(invalid(
            "PackedPolicyTooLarge",
            format!("the policy is over {} bytes", limits::SESSION_POLICY_BYTES),
        ));
    }
    Policy::for_user(text).map_err(|refusal| invalid("MalformedPolicyDocument", refusal))
}

pub async fn call(
    visit: &Visit,
    credential: Arc<Credential>,
    request: &S3Request<Body>,
    arguments: &str,
) -> S3Result<Body> {
    let (mut action, mut asked_life, mut asked_policy) = (String::new(), USUAL_LIFE, None);
    for (name, value) in form_urlencoded::parse(arguments.as_bytes()) {
        match &*name {
            "Action" => action = value.into(),
            "DurationSeconds" => asked_life = life(&value)?,
            "Policy" if asked_policy.is_none() => asked_policy = Some(policy(&value)?),
            // SDKs insist on the last two.
            "Version" | "RoleArn" | "RoleSessionName" => {}
            _ if value.is_empty() => {}
            _ => return Err(not_implemented(format!("the parameter {name:?}"))),
        }
    }
    if action != "AssumeRole" {
        return Err(not_implemented(format!("the action {action:?}")));
    }
    if credential.caller.is_temporary {
        return Err(error(Code::AccessDenied, "a temporary key cannot be used to get another"));
    }
    let pass = Pass::new(visit, Some(credential.clone()), None, Action::AssumeRole).await?;
    pass.ask(Resource::Store, &request.headers, "").require()?;
    let (access, name) = (&request.credentials.as_ref().ok_or(Code::AccessDenied)?.access_key, &credential.caller.name);
    let session = visit.gateway.store()?.namespace().begin_session(access, asked_life, asked_policy).await.s3()?;
    let mut xml = Xml::in_namespace("AssumeRoleResponse", NAMESPACE);
    xml.element("AssumeRoleResult", |xml| {
        xml.element("Credentials", |xml| {
            xml.plain("AccessKeyId", &session.access);
            xml.plain("SecretAccessKey", &session.secret);
            xml.plain("SessionToken", &session.token);
            xml.time("Expiration", session.expires);
        });
        xml.element("AssumedRoleUser", |xml| {
            xml.text("Arn", &format!("arn:aws:iam:::user/{name}"));
            xml.text("AssumedRoleId", name);
        });
    });
    Ok(xml.finish().into())
}

/// From S3's form of an error to the one that STS clients read.
pub fn wrap_error(error: &str) -> String {
    format!(
        r#"<ErrorResponse xmlns="{NAMESPACE}">{}</ErrorResponse>"#,
        error.split_once("?>").map_or(error, |(_, rest)| rest)
    )
}
