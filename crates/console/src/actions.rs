//! What forms ask for. Most are admin calls, with the form's fields as arguments.

use admin::{NewKeyReport, PurgeReport, RestoreReport, TreeReport};
use http::Method;
use maud::{Html, html};
use serde_json::Value;

use crate::parts::{bytes, copyable, counted};
use crate::visit::{Outcome, Problem, Visit};

const FORM_FIELDS: [&str; 4] = ["action", "token", "back", "then"];
/// An empty value means something for these. Any other empty field was left out.
const MAY_BE_EMPTY: [&str; 2] = ["key", "to-key"];

const PLAIN_CALLS: &[(&str, &str)] = &[
    ("scrub", "The scrub has begun."),
    ("work-pause", "Paused."),
    ("work-resume", "Resumed."),
    ("bucket-set", "Saved."),
    ("resync", "The resync has begun."),
    ("user-enable", "The user is enabled."),
    ("user-disable", "The user is disabled."),
    ("user-remove", "The user is removed."),
    ("key-revoke", "The key is revoked."),
    ("group-add", "The group is added."),
    ("group-remove", "The group is removed."),
    ("group-join", "The user has joined the group."),
    ("group-leave", "The user has left the group."),
    ("policy-set", "The policy is saved."),
    ("policy-remove", "The policy is removed."),
    ("policy-attach", "The policy is attached."),
    ("policy-detach", "The policy is detached."),
];

fn arguments(visit: &Visit) -> Vec<(&str, &str)> {
    let fields = visit.fields.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut arguments = Vec::new();
    for (name, value) in fields.filter(|(name, _)| !FORM_FIELDS.contains(name)) {
        let (bucket, key) = value.split_once('/').unwrap_or((value, ""));
        match name {
            "source" => arguments.extend([("bucket", bucket), ("key", key)]),
            "destination" => arguments.extend([("to-bucket", bucket), ("to-key", key)]),
            "quota" if value.is_empty() => arguments.push((name, "none")),
            "parity" | "trash-keep" if value.is_empty() => arguments.push((name, "default")),
            "replicas" if value.is_empty() => arguments.push(("parity", "default")),
            _ if value.is_empty() && !MAY_BE_EMPTY.contains(&name) => {}
            _ => arguments.push((name, value)),
        }
    }
    arguments
}

async fn call(visit: &Visit, action: &str) -> Outcome<Html> {
    let arguments = &arguments(visit);
    Ok(match action {
        "user-add" | "key-add" => {
            let NewKeyReport { user, access_key, secret_key } = visit.admin(action, arguments).await?;
            html! {
                p { "A new key for " b { (user) } ". Its secret is not shown again." }
                (copyable("Access key", &access_key)) (copyable("Secret key", &secret_key))
            }
        }
        "trash-restore" => match visit.admin(action, arguments).await? {
            RestoreReport { restored: 0, skipped: 1.. }
                if visit.get("replace").is_empty() && !visit.get("version").is_empty() =>
            {
                let again = [&arguments[..], &[("replace", "true")]].concat();
                html! { .row.apart { "Nothing was restored, since a newer object has the name." (visit.button("Replace that", action, &again)) } }
            }
            RestoreReport { restored, skipped } => html! {
                "Restored " (counted(restored, "object")) "."
                @if skipped > 0 { " Skipped " (counted(skipped, "key")) " with a newer one." }
            },
        },
        "trash-purge" => {
            let report: PurgeReport = visit.admin(action, arguments).await?;
            html! { "Purged " (counted(report.purged, "object")) " of " (bytes(report.bytes)) "." }
        }
        "snapshot" | "snapshot-restore" | "snapshot-delete" | "remove" => {
            let report: TreeReport = visit.admin(action, arguments).await?;
            let verb = match action {
                "snapshot" => "Took the snapshot ",
                "snapshot-restore" => "Restored ",
                _ => "Deleted ",
            };
            html! { (verb) b { (report.name) } ", with " (counted(report.objects, "object")) "." }
        }
        _ => {
            let (_, done) = PLAIN_CALLS
                .iter()
                .find(|(own, _)| *own == action)
                .ok_or_else(|| Problem::invalid("there is no such action"))?;
            visit.admin::<Value>(action, arguments).await?;
            html! { (done) }
        }
    })
}

async fn share(visit: &Visit) -> Outcome<Html> {
    visit.store.call(Method::HEAD, visit.need("bucket")?, visit.need("key")?, &visit.version()).done().await?;
    let ((scheme, host), seconds) = (&visit.s3_address, visit.get("seconds").parse().map_err(Problem::invalid)?);
    let path = format!("/{}/{}", client::encode(visit.need("bucket")?), client::encode_path(visit.need("key")?));
    let target = crate::visit::link(&path, &visit.version());
    let target = visit.store.signer.presign(&Method::GET, host.try_into().map_err(Problem::invalid)?, &target, seconds);
    Ok(html! {
        p { "Anyone with this link can download the object until it expires, or your key is revoked." }
        (copyable("Link", &format!("{scheme}://{host}{target}")))
    })
}

/// Returns what to tell the visitor.
pub async fn act(visit: &Visit) -> Outcome<Html> {
    let on_bucket = |method, parameters: &[(&str, &str)]| {
        Ok::<_, Problem>(visit.store.call(method, visit.need("bucket")?.trim(), "", parameters))
    };
    let (request, done) = match visit.get("action") {
        "share" => return share(visit).await,
        "bucket-make" => (on_bucket(Method::PUT, &[])?.document(""), "The bucket is made."),
        "bucket-delete" => (on_bucket(Method::DELETE, &[])?, "The bucket is deleted."),
        "versioning" => {
            let status = if visit.get("status") == "Enabled" { "Enabled" } else { "Suspended" };
            let document = format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>");
            (on_bucket(Method::PUT, &[("versioning", "")])?.document(document), "Saved.")
        }
        "bucket-policy" => match visit.get("text").trim() {
            "" => (on_bucket(Method::DELETE, &[("policy", "")])?, "The bucket has no policy now."),
            text => (on_bucket(Method::PUT, &[("policy", "")])?.document(text.to_owned()), "The policy is saved."),
        },
        action @ ("delete" | "undelete") => {
            let delete = visit.store.call(Method::DELETE, visit.need("bucket")?, visit.need("key")?, &visit.version());
            // The version `null` may be another one than the page showed. To this store, a delete marker's ETag is zero.
            let etag = visit.need("etag").unwrap_or("00000000000000000000000000000000");
            let delete = if visit.version().is_empty() { delete } else { delete.header("if-match", etag) };
            (delete, if action == "delete" { "Deleted." } else { "The delete marker is removed." })
        }
        "policy-set" if visit.get("name") != visit.get("edited") => {
            return match visit
                .admin::<Vec<String>>("policy-list", &[])
                .await?
                .iter()
                .any(|name| name == visit.get("name"))
            {
                true => Err(Problem::invalid("a policy of that name exists; open it to change it")),
                false => call(visit, "policy-set").await,
            };
        }
        action => return call(visit, action).await,
    };
    request.done().await?;
    Ok(html! { (done) })
}
