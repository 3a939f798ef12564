use bytesize::ByteSize;
use erasure::{Hardware, Margin, Plan};
use maud::{Html, html};

use super::Page;
use crate::parts::{bytes, card, counted, field, sentence, table};
use crate::visit::Visit;

/// A label, a name and a default.
const FIELDS: [(&str, &str, &str); 5] = [
    ("Nodes", "nodes", "4"),
    ("Drives per node", "drives", "4"),
    ("Drive size", "size", "8TB"),
    ("Zones", "zones", "1"),
    ("Set size", "set", ""),
];

fn plan([nodes, drives, size, zones, set]: [&str; 5]) -> Result<Plan, String> {
    let count = |text: &str| text.parse::<u16>().map_err(|_| format!("{text:?} is not a whole number up to 65,535"));
    let hardware = Hardware {
        nodes: count(nodes)?,
        drives_per_node: count(drives)?,
        drive_bytes: size
            .parse::<ByteSize>()
            .map_err(|_| format!("{size:?} is not a size, such as 8TB or 2TiB"))?
            .as_u64(),
        zones: count(zones)?,
        set_size: if set.is_empty() { None } else { Some(count(set)?.into()) },
    };
    hardware.plan().map_err(|refusal| refusal.to_string())
}

fn choices(plan: &Plan) -> Html {
    let margin = |Margin { drives, nodes, zones }| html! { (drives) " / " (nodes) " / " (zones) };
    let rows = html! {
        @for own in &plan.options {
            tr {
                th scope="row" { "EC:" (own.parity) @if own.parity == usize::from(plan.default_parity) { " " span.badge.good { "default" } } }
                td { (own.data) "+" (own.parity) }
                td.figures-cell { progress value=(own.ratio) max="1" aria-label="Usable share" {} " " (bytes(own.usable_bytes)) }
                td { (own.read_quorum) } td { (own.write_quorum) } td { (margin(own.can_lose)) } td { (margin(own.can_lose_and_write)) }
            }
        }
    };
    let content = html! {
        (table(&["Parity", "Layout", "Usable", "Drives to read", "Drives to write", "Can lose and read", "and write"], rows, ""))
        p.hint { "What can be lost is given as drives / nodes / zones." }
    };
    card(
        &format!("{} of {} drives, {} raw", counted(plan.sets as u64, "set"), plan.set_size, bytes(plan.raw_bytes)),
        content,
    )
}

pub fn page(visit: &Visit) -> Page {
    let values = FIELDS.map(|(_, name, default)| visit.need(name).map_or(default, str::trim));
    let content = html! {
        form.card.row.narrow action="/calculator" {
            @for ((label, name, _), value) in FIELDS.into_iter().zip(values) { (field(label, name, value, "automatic")) }
            button { "Work it out" }
        }
        @match plan(values) {
            Ok(plan) => (choices(&plan)),
            Err(refusal) => p.notice.bad role="alert" { (sentence(&refusal)) },
        }
    };
    Page::new("/calculator", "Erasure calculator", content)
}
