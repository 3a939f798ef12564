//! The list of buckets, and one's settings.

use admin::{BucketReport, ReplicationReport};
use client::element;
use http::Method;
use maud::{Html, html};

use super::{Page, browser, or_why_not, overview};
use crate::parts::{bytes, card, editor, field, table, time};
use crate::visit::{Outcome, Visit, link};

pub async fn list(visit: &Visit) -> Outcome<Page> {
    let buckets = visit.store.buckets().await.map_err(Into::into).map(|buckets| {
        let rows = html! {
            @for (name, made) in &buckets {
                tr {
                    th.name scope="row" { a href=(link("/browse", &[("bucket", name)])) { (name) } }
                    td { (time(made)) }
                    td.actions { a.button href=(link("/settings", &[("bucket", name)])) { "Settings" } }
                }
            }
        };
        table(&["Bucket", "Made", ""], rows, "There are no buckets yet.")
    });
    let content = html! {
        section.card { (or_why_not(buckets)) }
        .halves {
            (card("Make a bucket", visit.form("bucket-make", &[], None, html! { .row { (field("Name", "bucket", "", "photos")) button { "Make" } } })))
            (card("Open one that is not listed", html! {
                form action="/browse" { .row.narrow { (field("Bucket", "bucket", "", "")) (field("Prefix", "prefix", "", "")) button.quiet { "Open" } } }
            }))
        }
    };
    Ok(Page::new("/buckets", "Buckets", content))
}

/// So that saving what is shown changes nothing.
fn exactly(size: u64) -> String {
    let units = [
        (1 << 40, "TiB"),
        (1_000_000_000_000, "TB"),
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
    ];
    let (unit, name) = units.into_iter().find(|&(unit, _)| size.is_multiple_of(unit)).unwrap_or((1, "B"));
    format!("{} {name}", size / unit)
}

async fn storage(visit: &Visit, bucket: &[(&str, &str)]) -> Outcome<Html> {
    let own: BucketReport = visit.admin("bucket-set", bucket).await?;
    let one = |label, name, value: Option<String>, example| {
        visit.form(
            "bucket-set",
            bucket,
            None,
            html! { .row { (field(label, name, &value.unwrap_or_default(), example)) button.quiet { "Save" } } },
        )
    };
    Ok(html! {
        p { (bytes(own.used_bytes)) " stored. The owner is " b { (own.owner) } "." }
        .halves {
            (one("Parity shards", "parity", own.parity.map(|count| count.to_string()), "default"))
            (one("Or whole replicas", "replicas", own.replicas.map(|count| count.to_string()), ""))
            (one("Keep trash for", "trash-keep", own.trash_keep, "default"))
            (one("Quota", "quota", own.quota_bytes.map(exactly), "none"))
        }
        p.hint { "A layout applies to new data. Save an empty field for the store's setting, or for no quota." }
    })
}

async fn versioning(visit: &Visit, bucket: &str) -> Outcome<Html> {
    let status = element(&visit.store.call(Method::GET, bucket, "", &[("versioning", "")]).text().await?, "Status");
    let (text, label, next) = match status.as_deref() {
        Some("Enabled") => ("On: every write and delete adds a version.", "Suspend", "Suspended"),
        Some(_) => ("Suspended: old versions stay, and no new ones are added.", "Turn on", "Enabled"),
        None => ("Off. Once it is on, it can be suspended but not turned off.", "Turn on", "Enabled"),
    };
    Ok(
        html! { .row.apart { p { (text) } (visit.button(label, "versioning", &[("bucket", bucket), ("status", next)])) } },
    )
}

async fn policy(visit: &Visit, bucket: &str) -> Outcome<Html> {
    let text = match visit.store.call(Method::GET, bucket, "", &[("policy", "")]).text().await {
        Err(error) if error.code() == "NoSuchBucketPolicy" => String::new(),
        text => text?,
    };
    let fields =
        html! { .stack { (editor("JSON, or nothing for no policy", &text)) div { button { "Save the policy" } } } };
    Ok(visit.form("bucket-policy", &[("bucket", bucket)], None, fields))
}

pub async fn settings(visit: &Visit) -> Outcome<Page> {
    let name = visit.need("bucket")?;
    let bucket = [("bucket", name)];
    let replication = visit.admin("replication-list", &[]).await;
    let replication = replication
        .map(|all: Vec<ReplicationReport>| overview::replication(visit, all.iter().filter(|own| own.bucket == name)));
    let (storage, versioning, policy) =
        (storage(visit, &bucket).await, versioning(visit, name).await, policy(visit, name).await);
    let content = html! {
        (browser::trail(name, ""))
        (card("Storage", or_why_not(storage)))
        (card("Versioning", or_why_not(versioning)))
        (card("Replication", or_why_not(replication)))
        (card("Bucket policy", or_why_not(policy)))
        (card("Delete the bucket", html! {
            .row.apart {
                p { "It must be empty." }
                (visit.risky_button("Delete", "bucket-delete", &[bucket[0], ("then", "/buckets")], &format!("Delete the bucket {name}?")))
            }
        }))
    };
    Ok(Page::new("/buckets", &format!("Settings of {name}"), content))
}
