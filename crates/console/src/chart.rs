//! Line charts, as SVG.

use std::fmt::Write;

use maud::{Html, html};

use crate::parts::duration;

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

pub struct Line {
    pub name: &'static str,
    /// Each with its second. `None` leaves a gap.
    pub points: Vec<(u64, Option<f64>)>,
}

/// The next 1, 2 or 5 times a power of ten, of a power of `unit`.
fn ceiling(highest: f64, unit: f64) -> f64 {
    let scale = unit.powf(highest.log(unit).floor());
    let tens = scale * 10f64.powf((highest / scale).log10().floor());
    [1.0, 2.0, 5.0].map(|step| step * tens).into_iter().find(|&top| top >= highest).unwrap_or(10.0 * tens)
}

/// `unit` is 1024 for bytes, and else 1000.
pub fn chart(title: &str, lines: &[Line], unit: f64, show: fn(f64) -> String) -> Html {
    let points = || lines.iter().flat_map(|line| &line.points);
    let (first, last) =
        (points().map(|point| point.0).min().unwrap_or(0), points().map(|point| point.0).max().unwrap_or(0));
    let top = points()
        .filter_map(|point| point.1)
        .reduce(f64::max)
        .filter(|&highest| highest > 0.0)
        .map_or(2.0, |own| ceiling(own, unit));
    let path = |line: &Line| {
        let (mut path, mut is_down) = (String::new(), false);
        for &(second, value) in &line.points {
            if let Some(value) = value {
                let (x, y) = ((second - first) as f64 / (last - first) as f64 * WIDTH, HEIGHT - value / top * HEIGHT);
                // A point alone is drawn as a dot.
                let _ = if is_down { write!(path, "L{x:.1} {y:.1}") } else { write!(path, "M{x:.1} {y:.1}h0") };
            }
            is_down = value.is_some();
        }
        path
    };
    html! {
        section.card.chart {
            h2 { (title) }
            @if first == last { p.empty { "The first points come within 20 seconds." } } @else {
                ul.legend {
                    @for (at, line) in lines.iter().enumerate() {
                        li class={"line" (at)} { (line.name) " " b { (line.points.last().and_then(|point| point.1).map_or("–".into(), show)) } }
                    }
                }
                .plot {
                    .scale { span { (show(top)) } span { (show(top / 2.0)) } span { "0" } }
                    svg viewBox={"0 0 " (WIDTH) " " (HEIGHT)} preserveAspectRatio="none" role="img" aria-label=(title) {
                        path.grid d={"M0 0H" (WIDTH) "M0 " (HEIGHT / 2.0) "H" (WIDTH) "M0 " (HEIGHT) "H" (WIDTH)} {}
                        @for (at, line) in lines.iter().enumerate().rev() { path class={"line" (at)} d=(path(line)) {} }
                    }
                    .span { span { (duration(last - first)) " ago" } span { "now" } }
                }
            }
        }
    }
}
