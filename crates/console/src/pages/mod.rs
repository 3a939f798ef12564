//! One file for each section of the console.

use http::StatusCode;
use maud::{Html, html};

use crate::parts::sentence;
use crate::visit::{Outcome, Problem, Visit};

mod activity;
mod browser;
mod buckets;
mod calculator;
mod drives;
mod object;
mod overview;
mod policies;
mod snapshots;
mod trash;
mod users;

pub struct Page {
    /// The path of its place in the menu.
    pub section: &'static str,
    pub title: String,
    pub content: Html,
    pub refresh_seconds: Option<u32>,
}

impl Page {
    fn new(section: &'static str, title: &str, content: Html) -> Self {
        Self { section, title: title.into(), content, refresh_seconds: None }
    }

    fn live(self, seconds: u32) -> Self {
        Self { refresh_seconds: Some(seconds), ..self }
    }
}

pub async fn show(visit: &Visit, path: &str) -> Outcome<Page> {
    match path {
        "/" => overview::page(visit).await,
        "/drives" => drives::page(visit).await,
        "/activity" => activity::page(visit).await,
        "/buckets" => buckets::list(visit).await,
        "/settings" => buckets::settings(visit).await,
        "/browse" => browser::page(visit).await,
        "/object" => object::page(visit).await,
        "/trash" => trash::page(visit).await,
        "/snapshots" => snapshots::page(visit).await,
        "/users" => users::list(visit).await,
        "/user" => users::one(visit).await,
        "/policies" => policies::page(visit).await,
        "/calculator" => Ok(calculator::page(visit)),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, "there is no such page")),
    }
}

pub fn of_problem(Problem { status, message, .. }: &Problem) -> Page {
    let title = match *status {
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    Page::new("", title, html! { p.notice.bad role="alert" { (sentence(message)) } })
}

/// For one part of a page, which the visitor may not be allowed to see.
fn or_why_not(part: Outcome<Html>) -> Html {
    part.unwrap_or_else(|problem| html! { p.empty { (sentence(&problem.message)) } })
}
