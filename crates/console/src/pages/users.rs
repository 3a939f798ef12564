//! Users, their keys, and groups.

use admin::{GroupEntry, KeyEntry, UserEntry};
use http::StatusCode;
use maud::{Html, html};

use super::Page;
use crate::parts::{badge, card, choice, field, table, time};
use crate::visit::{Outcome, Problem, Visit, link};

fn state(user: &UserEntry) -> Html {
    badge(if user.enabled { "enabled" } else { "disabled" })
}

/// Those of `all` that `holder` has, each with a button to take it away, and a form to give it another.
fn holdings(
    visit: &Visit,
    holder: (&str, &str),
    own: &[String],
    all: &[String],
    [noun, give, take]: [&str; 3],
) -> Html {
    let others = Vec::from_iter(all.iter().filter(|name| !own.contains(name)).map(String::as_str));
    html! {
        .row {
            @for name in own {
                (visit.form(take, &[holder, ("name", name)], None, html! { button.quiet aria-label={"Take away " (name)} { (name) " ×" } }))
            }
            @if !others.is_empty() {
                (visit.form(give, &[holder], None, html! {
                    .row { select name="name" aria-label=(noun) { @for name in &others { option { (name) } } } button.quiet { "Add" } }
                }))
            } @else if own.is_empty() { p.hint { "There are none yet." } }
        }
    }
}

const POLICIES: [&str; 3] = ["Policy", "policy-attach", "policy-detach"];

pub async fn list(visit: &Visit) -> Outcome<Page> {
    let users: Vec<UserEntry> = visit.admin("user-list", &[]).await?;
    let groups: Vec<GroupEntry> = visit.admin("group-list", &[]).await?;
    let policies: Vec<String> = visit.admin("policy-list", &[]).await?;
    let user_rows = html! {
        @for user in &users {
            tr {
                th scope="row" { a href=(link("/user", &[("name", &user.name)])) { (user.name) } }
                td { (state(user)) } td { (user.policies.join(", ")) } td { (user.groups.join(", ")) }
            }
        }
    };
    let group_rows = html! {
        @for GroupEntry { name, policies: own, members } in &groups {
            tr {
                th scope="row" { (name) } td { (members.join(", ")) }
                td { (holdings(visit, ("group", name), own, &policies, POLICIES)) }
                td.actions { (visit.risky_button("Remove", "group-remove", &[("name", name)], &format!("Remove the group {name}?"))) }
            }
        }
    };
    let new_user = html! {
        .row { (field("Name", "name", "", "")) (choice("Policy", "policy", policies.iter().map(String::as_str), "own-buckets")) button { "Add a user" } }
    };
    let content = html! {
        section.card { (table(&["User", "State", "Policies", "Groups"], user_rows, "There is only the root key.")) (visit.form("user-add", &[], None, new_user)) }
        (card("Groups", html! {
            (table(&["Group", "Members", "Policies", ""], group_rows, "There are no groups yet."))
            (visit.form("group-add", &[], None, html! { .row { (field("Group", "name", "", "")) button.quiet { "Add a group" } } }))
        }))
    };
    Ok(Page::new("/users", "Users", content))
}

pub async fn one(visit: &Visit) -> Outcome<Page> {
    let name = visit.need("name")?;
    let user = visit.admin::<Vec<UserEntry>>("user-list", &[]).await?.into_iter().find(|user| user.name == name);
    let (user, named) =
        (user.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such user"))?, [("name", name)]);
    let keys: Vec<KeyEntry> = visit.admin("key-list", &[("user", name)]).await?;
    let policies: Vec<String> = visit.admin("policy-list", &[]).await?;
    let groups =
        Vec::from_iter(visit.admin::<Vec<GroupEntry>>("group-list", &[]).await?.into_iter().map(|group| group.name));
    let key_rows = html! {
        @for KeyEntry { access_key, created, expires, .. } in &keys {
            tr {
                th scope="row" { code { (access_key) } } td { (time(created)) }
                td { @if let Some(end) = expires { (time(end)) } @else { "never" } }
                td.actions { (visit.risky_button("Revoke", "key-revoke", &[("name", access_key)], &format!("Revoke the key {access_key}?"))) }
            }
        }
    };
    let content = html! {
        nav.trail aria-label="Users" { a href="/users" { "All users" } }
        section.card {
            .row.apart {
                p { (state(&user)) " " (user.email.as_deref().unwrap_or_default()) }
                .row {
                    @if user.enabled { (visit.button("Disable", "user-disable", &named)) } @else { (visit.button("Enable", "user-enable", &named)) }
                    (visit.risky_button("Remove", "user-remove", &[named[0], ("then", "/users")], &format!("Remove {name} and its keys?")))
                }
            }
        }
        (card("Keys", html! {
            (table(&["Access key", "Made", "Expires", ""], key_rows, "It has none."))
            (visit.form("key-add", &named, None, html! { .row { (field("Expires after", "expires", "", "such as 90d")) button { "Add a key" } } }))
        }))
        .halves {
            (card("Policies", holdings(visit, ("user", name), &user.policies, &policies, POLICIES)))
            (card("Groups", holdings(visit, ("user", name), &user.groups, &groups, ["Group", "group-join", "group-leave"])))
        }
    };
    Ok(Page::new("/users", name, content))
}
