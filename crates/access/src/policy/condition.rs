//! One test of a statement's `Condition`: an operator, a key, and values of which one must fit.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::net::IpAddr;

use ipnet::IpNet;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Pattern;
use crate::facts::Key;
use crate::{Question, Truth};

/// What a request has beyond these is not tested. It then passes no allow, and escapes no deny.
const MOST_VALUES: usize = 16;
const VALUE_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Condition {
    key: Key,
    values: Vec<Value>,
    is_negated: bool,
    /// Each of the request's values must pass, and not just one.
    needs_all: bool,
    passes_if_absent: bool,
}

#[derive(Clone)]
enum Value {
    Text(Pattern),
    TextInAnyCase(Pattern),
    Number(&'static [Ordering], f64),
    Date(&'static [Ordering], i64),
    Network(IpNet),
    /// For `Null`, which looks at no value.
    IsAbsent(bool),
}

/// In seconds since 1970, which is also one of its forms.
pub fn parse_date(text: &str) -> Option<i64> {
    let parse = |text: &str| Some(OffsetDateTime::parse(text, &Rfc3339).ok()?.unix_timestamp());
    text.parse().ok().or_else(|| parse(text)).or_else(|| parse(&format!("{text}T00:00:00Z")))
}

fn orderings(comparison: &str) -> Option<&'static [Ordering]> {
    Some(match comparison {
        "Equals" => &[Equal],
        "LessThan" => &[Less],
        "LessThanEquals" => &[Less, Equal],
        "GreaterThan" => &[Greater],
        "GreaterThanEquals" => &[Greater, Equal],
        _ => return None,
    })
}

const NEGATED: [&str; 8] = [
    "ArnNotEquals",
    "ArnNotLike",
    "DateNotEquals",
    "NotIpAddress",
    "NumericNotEquals",
    "StringNotEquals",
    "StringNotEqualsIgnoreCase",
    "StringNotLike",
];

impl Value {
    /// `None` if there is no such operator.
    fn parse(operator: &str, text: &str) -> Option<Result<Self, String>> {
        let wrong = |kind| format!("{text:?} is not {kind}");
        let truth = || text.to_ascii_lowercase().parse::<bool>().map_err(|_| wrong("true or false"));
        Some(match operator {
            "StringEquals" => Pattern::parse(text, false).map(Self::Text),
            "StringEqualsIgnoreCase" => Pattern::parse(text, false).map(Self::TextInAnyCase),
            "StringLike" | "ArnLike" | "ArnEquals" => Pattern::parse(text, true).map(Self::Text),
            "Bool" => truth().and_then(|_| Pattern::parse(text, false)).map(Self::TextInAnyCase),
            "Null" => truth().map(Self::IsAbsent),
            "IpAddress" => {
                let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
                network.map(Self::Network).map_err(|_| wrong("an address or a network"))
            }
            _ => match operator.strip_prefix("Numeric") {
                Some(comparison) => {
                    let (accepted, number) =
                        (orderings(comparison)?, text.parse().ok().filter(|n: &f64| n.is_finite()));
                    number.map(|number| Self::Number(accepted, number)).ok_or_else(|| wrong("a number"))
                }
                None => {
                    let accepted = orderings(operator.strip_prefix("Date")?)?;
                    parse_date(text).map(|second| Self::Date(accepted, second)).ok_or_else(|| wrong("a date"))
                }
            },
        })
    }

    fn fits(&self, given: &str, user: Option<&str>) -> bool {
        match self {
            Self::Text(pattern) => pattern.matches(given, user),
            Self::TextInAnyCase(text) => {
                let lower = |text: &str| Vec::from_iter(text.chars().flat_map(char::to_lowercase));
                text.expand(user).is_some_and(|own| given.chars().flat_map(char::to_lowercase).eq(lower(&own)))
            }
            Self::Number(accepted, own) => given
                .parse::<f64>()
                .ok()
                .and_then(|given| given.partial_cmp(own))
                .is_some_and(|o| accepted.contains(&o)),
            Self::Date(accepted, own) => parse_date(given).is_some_and(|given| accepted.contains(&given.cmp(own))),
            Self::Network(network) => given.parse::<IpAddr>().is_ok_and(|given| network.contains(&given)),
            Self::IsAbsent(is_absent) => !is_absent,
        }
    }
}

impl Condition {
    pub fn parse(operator: &str, key: &str, values: &[String]) -> Result<Self, String> {
        let unknown = || format!("the condition operator {operator:?} is not supported");
        let (set, rest) = operator.split_once(':').map_or((None, operator), |(set, rest)| (Some(set), rest));
        let (if_exists, base) = rest.strip_suffix("IfExists").map_or((false, rest), |base| (true, base));
        let is_negated = NEGATED.contains(&base);
        let positive = if is_negated { base.replacen("Not", "", 1) } else { base.into() };
        let values = values.iter().map(|text| Value::parse(&positive, text).ok_or_else(unknown)?);
        let values: Vec<Value> = values.collect::<Result<_, _>>()?;
        let needs_all = match set {
            _ if base == "Null" && operator != base => return Err(unknown()),
            None => is_negated,
            Some("ForAllValues") => true,
            Some("ForAnyValue") => false,
            Some(_) => return Err(unknown()),
        };
        let passes_if_absent = needs_all || if_exists || values.iter().any(|own| matches!(own, Value::IsAbsent(true)));
        let key = Key::parse(key).ok_or_else(|| format!("the condition key {key:?} is not supported"))?;
        Ok(Self { key, values, is_negated, needs_all, passes_if_absent })
    }

    pub fn cost(&self) -> usize {
        self.values
            .iter()
            .map(|value| if let Value::Text(own) | Value::TextInAnyCase(own) = value { own.cost() } else { 0 })
            .sum()
    }

    pub fn holds(&self, question: &Question) -> Truth {
        let is_fit = |given: &Vec<String>| {
            given.len() <= MOST_VALUES && given.iter().map(String::len).sum::<usize>() <= VALUE_BYTES
        };
        let Some(given) = self.key.values(question).filter(is_fit) else { return Truth::Maybe };
        let user = question.caller.map(|caller| caller.name.as_str());
        let passes = |given: &String| self.values.iter().any(|value| value.fits(given, user)) != self.is_negated;
        Truth::from(match given.is_empty() {
            true => self.passes_if_absent,
            false if self.needs_all => given.iter().all(passes),
            false => given.iter().any(passes),
        })
    }

    /// Whether it keeps a statement for anyone from being public.
    pub fn names_callers(&self) -> bool {
        let is_narrow = |value: &Value| match (&self.key, value) {
            (Key::SourceIp, Value::Network(IpNet::V4(network))) => network.prefix_len() >= 8,
            (Key::SourceIp, Value::Network(IpNet::V6(network))) => network.prefix_len() >= 32,
            (Key::UserName | Key::PrincipalArn, Value::Text(pattern)) => pattern.is_fixed(),
            _ => false,
        };
        !self.is_negated && !self.passes_if_absent && self.values.iter().all(is_narrow)
    }
}
