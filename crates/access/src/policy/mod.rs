//! IAM-style policies. A stored one is its text, and is parsed again when it is loaded.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Question, Resource, Truth};

mod condition;
mod document;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod pattern;
mod ready_made;
#[cfg(test)]
mod tests;

use condition::Condition;
pub(crate) use condition::parse_date;
use pattern::Pattern;
pub use pattern::wildcard_matches;
pub use ready_made::READY_MADE;

pub const POLICY_BYTES: usize = 20 << 10;
/// Wildcards and variables. Each can take a pass over what a request brings.
const MOST_WILDCARDS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Policy {
    text: String,
    statements: Vec<Statement>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct PolicyError(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

#[derive(Clone)]
struct Statement {
    effect: Effect,
    principals: Option<Listed<Principal>>,
    /// A bit for each `Action`.
    actions: u128,
    resources: Listed<Pattern>,
    conditions: Vec<Condition>,
}

/// An element such as `Resource`, or its opposite, `NotResource`.
#[derive(Clone)]
struct Listed<T> {
    items: Vec<T>,
    is_negated: bool,
}

#[derive(Clone, PartialEq)]
enum Principal {
    Anyone,
    User(String),
}

impl<T> Listed<T> {
    fn matches(&self, test: impl Fn(&T) -> Truth) -> Truth {
        let any = Truth::any(self.items.iter().map(test));
        if self.is_negated { !any } else { any }
    }
}

impl Statement {
    fn applies(&self, question: &Question, path: &str) -> Truth {
        let user = question.caller.map(|caller| caller.name.as_str());
        let is_caller = |principal: &Principal| match principal {
            Principal::Anyone => Truth::Yes,
            Principal::User(name) => (Some(name.as_str()) == user).into(),
        };
        let covers = |pattern: &Pattern| match question.resource {
            Resource::Store => pattern.is_anything().into(),
            Resource::Bucket(_) | Resource::Object(..) => pattern.matches(path, user).into(),
            Resource::Prefix(..) => pattern.matches_all_after(path, user),
        };
        self.resources
            .matches(covers)
            .and(|| self.principals.as_ref().map_or(Truth::Yes, |principals| principals.matches(is_caller)))
            .and(|| Truth::all(self.conditions.iter().map(|condition| condition.holds(question))))
    }

    fn is_public(&self) -> bool {
        let is_for_anyone = self.principals.as_ref().is_some_and(|listed| listed.items.contains(&Principal::Anyone));
        self.effect == Effect::Allow && is_for_anyone && !self.conditions.iter().any(Condition::names_callers)
    }
}

impl Policy {
    fn parse(text: &str) -> Result<Self, PolicyError> {
        let too_large =
            || PolicyError(format!("it may have {POLICY_BYTES} bytes and {MOST_WILDCARDS} wildcards at most"));
        let text = Some(text.trim_start_matches('\u{feff}'))
            .filter(|text| text.len() <= POLICY_BYTES)
            .ok_or_else(too_large)?;
        let statements = document::statements(text).map_err(PolicyError)?;
        let cost = |own: &Statement| {
            own.resources
                .items
                .iter()
                .map(Pattern::cost)
                .chain(own.conditions.iter().map(Condition::cost))
                .sum::<usize>()
        };
        if statements.iter().map(cost).sum::<usize>() > MOST_WILDCARDS {
            return Err(too_large());
        }
        Ok(Self { statements, text: text.into() })
    }

    fn check(self, fault: impl Fn(&Statement) -> Option<&'static str>) -> Result<Self, PolicyError> {
        match (1..).zip(&self.statements).find_map(|(number, statement)| Some((number, fault(statement)?))) {
            Some((number, fault)) => Err(PolicyError(format!("statement {number} {fault}"))),
            None => Ok(self),
        }
    }

    /// For users, groups and temporary keys.
    pub fn for_user(text: &str) -> Result<Self, PolicyError> {
        Self::parse(text)?.check(|own| own.principals.is_some().then_some("has a Principal, which only a bucket's may"))
    }

    pub fn for_bucket(text: &str, bucket: &str) -> Result<Self, PolicyError> {
        let objects = format!("{bucket}/");
        let is_own = |pattern: &Pattern| pattern.matches(bucket, None) || pattern.may_start_with(&objects, None);
        Self::parse(text)?.check(|Statement { effect, principals, actions, resources, .. }| match principals {
            None => Some("has no Principal"),
            Some(Listed { is_negated: true, .. }) if *effect == Effect::Allow => Some("allows with NotPrincipal"),
            _ if !resources.items.iter().all(is_own) => Some("has a Resource outside this bucket"),
            _ if *actions != 0 && !crate::Action::ALL.iter().any(|one| one.is_s3() && actions & one.bit() != 0) => {
                Some("has no s3 Action, and a bucket can grant no other")
            }
            _ => None,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn names_user(&self, name: &str) -> bool {
        let mut principals = self.statements.iter().flat_map(|own| &own.principals).flat_map(|listed| &listed.items);
        principals.any(|principal| matches!(principal, Principal::User(own) if own == name))
    }

    pub fn is_public(&self) -> bool {
        self.statements.iter().any(Statement::is_public)
    }

    /// Whether a statement with this effect applies.
    pub(crate) fn says(&self, effect: Effect, question: &Question) -> Truth {
        let bit = question.action.bit();
        let mut relevant =
            self.statements.iter().filter(|own| own.effect == effect && own.actions & bit != 0).peekable();
        let path = match question.resource {
            _ if relevant.peek().is_none() => return Truth::No,
            Resource::Store => String::new(),
            Resource::Bucket(bucket) => bucket.into(),
            Resource::Object(bucket, key) | Resource::Prefix(bucket, key) => [bucket, "/", key].concat(),
        };
        relevant.fold(Truth::No, |truth, statement| truth.or(|| statement.applies(question, &path)))
    }
}

impl TryFrom<String> for Policy {
    type Error = PolicyError;

    fn try_from(text: String) -> Result<Self, PolicyError> {
        Self::parse(&text)
    }
}

impl From<Policy> for String {
    fn from(policy: Policy) -> Self {
        policy.text
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Policy {}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the policy is refused: {}", self.0)
    }
}

impl std::error::Error for PolicyError {}
