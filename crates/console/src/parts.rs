//! Small pieces that many pages have.

use std::time::{Duration, SystemTime};

use maud::{Html, html};

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().iec().to_string()
}

/// With commas between thousands.
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

pub fn counted(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", number(count), if count == 1 { "" } else { "s" })
}

/// To the second, or from an hour on to the minute.
pub fn duration(seconds: u64) -> String {
    humantime::format_duration(Duration::from_secs(if seconds < 3600 { seconds.max(1) } else { seconds / 60 * 60 }))
        .to_string()
}

/// From RFC 3339. The script shows it in the visitor's time zone.
pub fn time(text: &str) -> Html {
    html! { time datetime=(text) { (text.get(..19).unwrap_or(text).replace('T', " ")) " UTC" } }
}

pub fn instant(when: SystemTime) -> Html {
    time(&humantime::format_rfc3339_seconds(when).to_string())
}

/// From one of the store's messages, in which commands stand between backquotes.
pub fn sentence(message: &str) -> Html {
    // Any other first word may be a name.
    let is_plain =
        ["the ", "a ", "there ", "nothing ", "give ", "only ", "older "].iter().any(|word| message.starts_with(word));
    let message = if is_plain { message[..1].to_uppercase() + &message[1..] } else { message.into() };
    html! { @for (at, piece) in message.split('`').enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } }
}

/// The class that colours a state.
pub fn tone(state: &str) -> &'static str {
    match state {
        "healthy" | "online" | "ok" | "running" | "enabled" => "good",
        "degraded" | "draining" | "paused" | "blocked" | "stale" | "unfilled" | "disabled" => "warn",
        _ => "bad",
    }
}

pub fn badge(state: &str) -> Html {
    html! { span.badge.(tone(state)) { (state) } }
}

pub fn card(title: &str, content: Html) -> Html {
    html! { section.card { h2 { (title) } (content) } }
}

/// The last column is for buttons if its title is empty. `rows` are empty if there are none.
pub fn table(titles: &[&str], rows: Html, when_empty: &str) -> Html {
    let rows = rows.into_string();
    html! {
        @if rows.is_empty() { p.empty { (sentence(when_empty)) } } @else {
            .scroll tabindex="0" {
                table {
                    thead { tr { @for title in titles { th scope="col" { @if title.is_empty() { span.unseen { "Actions" } } @else { (title) } } } } }
                    tbody { (Html::from_already_escaped(rows)) }
                }
            }
        }
    }
}

pub fn field(label: &str, name: &str, value: &str, example: &str) -> Html {
    html! { label { (label) input name=(name) value=(value) placeholder=(example) autocapitalize="off" spellcheck="false"; } }
}

pub fn choice<'a>(label: &str, name: &str, options: impl IntoIterator<Item = &'a str>, chosen: &str) -> Html {
    html! { label { (label) select name=(name) { @for option in options { option selected[option == chosen] { (option) } } } } }
}

pub fn editor(label: &str, text: &str) -> Html {
    html! { label { (label) textarea name="text" rows="14" spellcheck="false" { (text) } } }
}

pub fn copyable(label: &str, text: &str) -> Html {
    html! { .row { label.wide { (label) input readonly value=(text); } button.quiet type="button" data-copy { "Copy" } } }
}

pub fn facts(rows: &[(&str, Html)]) -> Html {
    html! { dl { @for (name, value) in rows { dt { (name) } dd { (value) } } } }
}
