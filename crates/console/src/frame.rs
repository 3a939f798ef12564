//! What is around every page.

use maud::{DOCTYPE, Html, html};

use crate::pages::Page;
use crate::parts::sentence;
use crate::visit::{Outcome, Visit};

const SECTIONS: [(&str, &str); 9] = [
    ("/", "Overview"),
    ("/drives", "Drives"),
    ("/activity", "Activity"),
    ("/buckets", "Buckets"),
    ("/trash", "Trash"),
    ("/snapshots", "Snapshots"),
    ("/users", "Users"),
    ("/policies", "Policies"),
    ("/calculator", "Calculator"),
];

fn document(title: &str, body: Html) -> Html {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Shardwell" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/console.css";
                script src="/console.js" defer {}
            }
            (body)
        }
    }
}

fn brand() -> Html {
    html! { img src="/icon.svg" alt="" width="26" height="26"; "Shardwell" }
}

pub fn login(next: &str, refusal: Option<&str>) -> Html {
    let body = html! {
        body.login {
            main.card {
                h1.brand { (brand()) }
                @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
                form.stack method="post" action="/login" {
                    input type="hidden" name="next" value=(next);
                    label { "Access key" input name="access" autocomplete="username" autocapitalize="off" spellcheck="false" required autofocus; }
                    label { "Secret key" input name="secret" type="password" autocomplete="current-password" required; }
                    button { "Log in" }
                }
                p.hint { "On the server, " code { "shardwell env" } " prints the root key." }
            }
        }
    };
    document("Log in", body)
}

/// `typed` is a text that took work to write, and that a refusal must not lose or part from its `name`.
pub fn outcome(outcome: Outcome<Html>, name: &str, typed: &str) -> Html {
    match outcome {
        Ok(done) => html! { .notice.good role="status" { (done) } },
        Err(problem) => html! {
            .notice.bad role="alert" {
                (sentence(&problem.message))
                @if !typed.is_empty() { pre #refused data-name=(name) { (typed) } }
            }
        },
    }
}

pub fn around(visit: &Visit, Page { section, title, content, refresh_seconds }: Page) -> Html {
    // A page that only refreshes itself must not take the message that is meant for another tab.
    let outcome = if visit.get("live").is_empty() { visit.session.outcome.lock().take() } else { None };
    let body = html! {
        body {
            a.skip href="#main" { "Skip to the content" }
            header {
                a.brand href="/" { (brand()) }
                nav aria-label="Sections" {
                    @for (path, name) in SECTIONS { a href=(path) aria-current=[(path == section).then_some("page")] { (name) } }
                }
                .account {
                    span title="Access key" { (visit.session.key.access) }
                    (visit.button("Log out", "log-out", &[]))
                }
            }
            main #main tabindex="-1" {
                h1 { (title) }
                p #stale .notice.bad role="alert" hidden { "The server does not answer, so this page is out of date." }
                @if let Some(outcome) = outcome { (outcome) }
                #content data-refresh=[refresh_seconds] { (content) }
            }
        }
    };
    document(&title, body)
}
