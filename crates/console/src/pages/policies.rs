use maud::html;

use super::Page;
use crate::parts::{card, editor, field, table};
use crate::visit::{Outcome, Visit, link};

const EXAMPLE: &str = r#"{
  "Version": "2012-10-17",
  "Statement": [{
    "Effect": "Allow",
    "Action": ["s3:ListBucket", "s3:GetObject"],
    "Resource": [
      "arn:aws:s3:::BUCKET",
      "arn:aws:s3:::BUCKET/*"
    ]
  }]
}"#;

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let (names, chosen): (Vec<String>, _) = (visit.admin("policy-list", &[]).await?, visit.get("name"));
    let text: String =
        if chosen.is_empty() { EXAMPLE.into() } else { visit.admin("policy-show", &[("name", chosen)]).await? };
    let rows = html! {
        @for name in &names {
            tr {
                th scope="row" { a href=(link("/policies", &[("name", name)])) { (name) } }
                td.actions {
                    @if access::READY_MADE.iter().any(|(own, _)| own == name) { span.badge { "built in" } } @else {
                        (visit.risky_button("Remove", "policy-remove", &[("name", name), ("then", "/policies")], &format!("Remove the policy {name}?")))
                    }
                }
            }
        }
    };
    let fields =
        html! { .stack { (field("Name", "name", chosen, "")) (editor("JSON", &text)) div { button { "Save" } } } };
    let content = html! {
        .halves {
            section.card { (table(&["Policy", ""], rows, "")) }
            (card(if chosen.is_empty() { "A new policy" } else { chosen }, visit.form("policy-set", &[("edited", chosen)], None, fields)))
        }
    };
    Ok(Page::new("/policies", "Policies", content))
}
