//! Fuzz targets for policies and their patterns.

use std::sync::Arc;

use fuzzkit::{Input, noise, targets, texts};
use http::{HeaderMap, HeaderValue};

use super::{Effect, Pattern, Policy, wildcard_matches};
use crate::{Action, Caller, Client, Facts, Question, Resource, Subject, Truth, UserId};

targets! {
    policy: texts(&[
        r#"{"Statement":{"Effect":"Allow","Action":"*","Resource":"*"}}"#,
        r#"{"Version":"2012-10-17","Statement":[{"Effect":"Deny","NotAction":["s3:Get*"],"NotResource":"arn:aws:s3:::b/${aws:username}/?*"}]}"#,
        r#"{"Statement":{"Effect":"Allow","Principal":{"AWS":["*","arn:aws:iam:::user/ann"]},"Action":"s3:*","Resource":"arn:aws:s3:::b/a*","Condition":{"IpAddress":{"aws:SourceIp":"10.0.0.0/8"}}}}"#,
        r#"{"Statement":{"Effect":"Deny","Action":"*","Resource":"*","Condition":{"ForAllValues:StringNotLike":{"s3:RequestObjectTagKeys":["a*"]},"Null":{"s3:prefix":true}}}}"#,
        r#"{"Statement":{"Effect":"Allow","Action":"*","Resource":"*","Condition":{"DateLessThan":{"aws:CurrentTime":"2027-01-15T09:00:00+02:00"},"NumericEqualsIfExists":{"s3:max-keys":10}}}}"#,
    ]),
    policy_pattern: noise(),
}

/// What the policy allows, and what it denies.
fn verdicts(policy: &Policy, resource: Resource) -> [Truth; 2] {
    let caller = Caller { user: UserId(2), policies: vec![Arc::new(policy.clone())], ..Caller::root("ann".into()) };
    let client = Client { address: [10, 1, 2, 3].into(), is_secure: false, second: 1_800_000_000, signing: None };
    let mut headers = HeaderMap::new();
    headers.insert("x-amz-tagging", HeaderValue::from_static("a=1&b=ann"));
    let facts = Facts { client, headers: &headers, query: "max-keys=10", is_partial: false };
    let (caller, action) = (Some(&caller), Action::PutObject);
    let question = Question { caller, action, resource, bucket: None, subject: Subject::New, facts };
    [Effect::Allow, Effect::Deny].map(|effect| policy.says(effect, &question))
}

/// A policy that is taken can be loaded again, means the same however it is laid out, and is consistent about prefixes.
fn policy(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let (for_user, for_bucket) = (Policy::for_user(&text), Policy::for_bucket(&text, "b"));
    assert!(for_user.is_err() || for_bucket.is_err(), "it has a Principal, and has none");
    let Ok(policy) = for_user.or(for_bucket) else { return false };
    let loaded = Policy::try_from(String::from(policy.clone())).unwrap();
    let json: serde_json::Value = serde_json::from_str(policy.text()).unwrap();
    // Written out anew, it may be over the limit, or show a variable that was escaped.
    let rewritten = Policy::parse(&json.to_string()).ok();
    for (prefix, key) in [("", "a"), ("a", "ann/é"), ("ann/", "ann/x/y")] {
        let of_key = verdicts(&policy, Resource::Object("b", key));
        for same in rewritten.iter().chain([&loaded]) {
            assert_eq!((verdicts(same, Resource::Object("b", key)), same.is_public()), (of_key, policy.is_public()));
        }
        for (of_prefix, of_key) in verdicts(&policy, Resource::Prefix("b", prefix)).into_iter().zip(of_key) {
            assert!([Truth::Maybe, of_key].contains(&of_prefix), "{prefix:?} and {key:?} differ");
        }
    }
    true
}

/// Follows every place in the text that the pattern's words so far can have reached.
fn plainly_matches(words: &[&str], text: &str, user: Option<&str>) -> bool {
    let mut rests = vec![text];
    for &word in words {
        let after = |rest| -> Vec<&str> {
            let rest: &str = rest;
            match word {
                "*" => (0..=rest.len()).filter_map(|at| rest.get(at..)).collect(),
                "?" => rest.strip_prefix(|_| true).into_iter().collect(),
                "${*}" => rest.strip_prefix('*').into_iter().collect(),
                "${aws:username}" => user.and_then(|user| rest.strip_prefix(user)).into_iter().collect(),
                _ => rest.strip_prefix(word).into_iter().collect(),
            }
        };
        rests = rests.into_iter().flat_map(after).collect();
        rests.sort();
        rests.dedup();
    }
    rests.contains(&"")
}

fn policy_pattern(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let words = input.list(8, |input| input.pick(&["a", "é", "*", "*", "?", "${*}", "${aws:username}"]));
    let (start, end) = (input.text(5, &["a", "é", "*"]), input.text(5, &["a", "é"]));
    let (text, user) = (format!("{start}{end}"), input.pick(&[None, Some("a"), Some("aéa")]));
    let (pattern, expected) = (Pattern::parse(&words.concat(), true).unwrap(), plainly_matches(&words, &text, user));
    assert_eq!(pattern.matches(&text, user), expected);
    assert!([Truth::Maybe, expected.into()].contains(&pattern.matches_all_after(&start, user)));
    if words.iter().all(|word| !word.contains(['?', '$'])) {
        assert_eq!(wildcard_matches(&words.concat(), &text), expected);
    }
    expected
}
