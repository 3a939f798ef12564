//! From a policy's JSON to its statements. Each element is checked as it is read, so that an error names its line.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Condition, Effect, Listed, Pattern, Principal, Statement};
use crate::Action;
use crate::action::WITHOUT_OPERATION;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase", expecting = "a policy")]
struct Document {
    version: Option<Version>,
    #[serde(rename = "Id", alias = "ID")]
    _id: Option<String>,
    statement: Many<Checked>,
}

#[derive(Deserialize, PartialEq)]
enum Version {
    #[serde(rename = "2012-10-17")]
    WithVariables,
    #[serde(rename = "2008-10-17")]
    First,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase", expecting = "a statement")]
struct Elements {
    #[serde(rename = "Sid")]
    _sid: Option<String>,
    effect: Effect,
    principal: Option<Principals>,
    not_principal: Option<Principals>,
    action: Option<Many<Actions>>,
    not_action: Option<Many<Actions>>,
    resource: Option<Many<Arn>>,
    not_resource: Option<Many<Arn>>,
    condition: Option<Conditions>,
}

#[derive(Deserialize)]
#[serde(try_from = "Elements")]
struct Checked(Statement);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Actions {
    bits: u128,
    names_admin: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Arn {
    path: Pattern,
    is_star: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Scalar(String);

#[derive(Deserialize)]
#[serde(try_from = "Members<Members<Many<Scalar>>>")]
struct Conditions(Vec<Condition>);

#[derive(Deserialize)]
#[serde(try_from = "Members<Many<String>>")]
struct Principals(Vec<Principal>);

/// One value, or a list of at least one.
struct Many<T>(Vec<T>);

/// An object that has no name twice. `"*"` stands for `{"AWS": "*"}`.
struct Members<T>(Vec<(String, T)>);

pub fn statements(text: &str) -> Result<Vec<Statement>, String> {
    let document: Document = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if text.contains("${") && document.version != Some(Version::WithVariables) {
        return Err(r#"a variable needs "Version": "2012-10-17""#.into());
    }
    Ok(document.statement.0.into_iter().map(|checked| checked.0).collect())
}

fn either<T>(name: &str, plain: Option<T>, negated: Option<T>) -> Result<Option<(T, bool)>, String> {
    match (plain, negated) {
        (Some(_), Some(_)) => Err(format!("a statement has both {name} and Not{name}")),
        (plain, negated) => Ok(plain.map(|plain| (plain, false)).or(negated.map(|negated| (negated, true)))),
    }
}

impl TryFrom<Elements> for Checked {
    type Error = String;

    fn try_from(own: Elements) -> Result<Self, String> {
        let (named, is_negated) = either("Action", own.action, own.not_action)?.ok_or("a statement has no Action")?;
        let bits = |wanted: fn(&&Actions) -> bool| named.0.iter().filter(wanted).fold(0, |all, own| all | own.bits);
        let mut actions = if is_negated { !bits(|_| true) } else { bits(|_| true) };
        // "Every action on these buckets" means those of S3, as on AWS. The admin's must be named, or be on `*`.
        let is_on_everything =
            own.not_resource.is_none() && own.resource.as_ref().is_none_or(|arns| arns.0.iter().any(|arn| arn.is_star));
        if own.effect == Effect::Allow && !is_on_everything {
            let admins = Action::ALL.iter().filter(|action| action.name().starts_with("admin:"));
            actions &= !admins.fold(0, |all, action| all | action.bit()) | bits(|own| own.names_admin);
        }
        let resources = match either("Resource", own.resource, own.not_resource)? {
            Some((arns, is_negated)) => Listed { items: arns.0.into_iter().map(|arn| arn.path).collect(), is_negated },
            None if Action::ALL.iter().any(|action| action.is_s3() && actions & action.bit() != 0) => {
                return Err("a statement has no Resource".into());
            }
            None => Listed { items: vec![Pattern::anything()], is_negated: false },
        };
        let principals = either("Principal", own.principal, own.not_principal)?;
        let principals = principals.map(|(named, is_negated)| Listed { items: named.0, is_negated });
        let conditions = own.condition.map_or(Vec::new(), |conditions| conditions.0);
        Ok(Self(Statement { effect: own.effect, principals, actions, resources, conditions }))
    }
}

impl TryFrom<String> for Actions {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let pattern = Pattern::parse(&name.to_ascii_lowercase(), true)?;
        let fits = |known: &str| pattern.matches(&known.to_ascii_lowercase(), None);
        match Action::ALL.iter().filter(|action| fits(action.name())).fold(0, |all, action| all | action.bit()) {
            0 if !WITHOUT_OPERATION.iter().any(|known| fits(known)) => Err(format!("there is no action {name:?}")),
            bits => Ok(Self { bits, names_admin: name.to_ascii_lowercase().starts_with("admin:") }),
        }
    }
}

impl TryFrom<String> for Arn {
    type Error = String;

    fn try_from(arn: String) -> Result<Self, String> {
        let path = arn.strip_prefix("arn:aws:s3:::").filter(|path| !path.is_empty()).or((arn == "*").then_some("*"));
        let path = path.ok_or_else(|| format!("the resource {arn:?} is not * or arn:aws:s3:::BUCKET[/KEY]"))?;
        Pattern::parse(path, true).map(|path| Self { path, is_star: arn == "*" })
    }
}

impl TryFrom<serde_json::Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Bool(_) | serde_json::Value::Number(_) => Ok(Self(value.to_string())),
            _ => Err("a condition's value is not text, a number, true or false"),
        }
    }
}

impl TryFrom<Members<Members<Many<Scalar>>>> for Conditions {
    type Error = String;

    fn try_from(operators: Members<Members<Many<Scalar>>>) -> Result<Self, String> {
        let mut conditions = Vec::new();
        for (operator, keys) in operators.0 {
            if keys.0.is_empty() {
                return Err(format!("the condition {operator:?} tests no key"));
            }
            for (key, values) in keys.0 {
                let values: Vec<String> = values.0.into_iter().map(|value| value.0).collect();
                conditions.push(Condition::parse(&operator, &key, &values)?);
            }
        }
        Ok(Self(conditions))
    }
}

fn principal(text: &str) -> Option<Principal> {
    let name = match text.strip_prefix("arn:aws:iam::").map(|rest| rest.split_once(':')) {
        None if text == "*" => return Some(Principal::Anyone),
        None => text,
        Some(Some((account, "root"))) => account,
        Some(parts) => parts?.1.strip_prefix("user/")?,
    };
    (!name.is_empty() && !name.contains(['*', '?', ':', '/'])).then(|| Principal::User(name.into()))
}

impl TryFrom<Members<Many<String>>> for Principals {
    type Error = String;

    fn try_from(kinds: Members<Many<String>>) -> Result<Self, String> {
        let mut principals = Vec::new();
        for (kind, names) in kinds.0 {
            if kind != "AWS" && kind != "CanonicalUser" {
                return Err(format!("a principal of the kind {kind:?} is not supported"));
            }
            for name in names.0 {
                let wrong = || format!("the principal {name:?} is not *, NAME or arn:aws:iam:::user/NAME");
                principals.push(principal(&name).ok_or_else(wrong)?);
            }
        }
        if principals.is_empty() { Err("a Principal names nobody".into()) } else { Ok(Self(principals)) }
    }
}

struct Reader<T>(PhantomData<T>);

fn alone<'de, T: Deserialize<'de>, E: Error>(value: impl IntoDeserializer<'de, E>) -> Result<Many<T>, E> {
    T::deserialize(value.into_deserializer()).map(|one| Many(vec![one]))
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<Many<T>> {
    type Value = Many<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Many<T>, A::Error> {
        let items = Vec::deserialize(SeqAccessDeserializer::new(list))?;
        if items.is_empty() { Err(Error::custom("a list is empty")) } else { Ok(Many(items)) }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Many<T>, A::Error> {
        alone(MapAccessDeserializer::new(map))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Many<T>, E> {
        alone(value)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Many<T>, E> {
        alone(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Many<T>, E> {
        alone(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Many<T>, E> {
        alone(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Many<T>, E> {
        alone(value)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<Members<T>> {
    type Value = Members<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<T>, A::Error> {
        let mut members: Vec<(String, T)> = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if members.iter().any(|(earlier, _)| *earlier == name) {
                return Err(Error::custom(format!("{name:?} is given twice")));
            }
            members.push((name, map.next_value()?));
        }
        Ok(Members(members))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Members<T>, E> {
        if value != "*" {
            return Err(Error::invalid_type(serde::de::Unexpected::Str(value), &self));
        }
        Ok(Members(vec![("AWS".into(), T::deserialize(value.into_deserializer())?)]))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Reader::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Members<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Reader::<Self>(PhantomData))
    }
}
