use std::sync::Arc;

use http::HeaderMap;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::{Action, BucketRules, Caller, Client, Facts, Subject, UserId, decide};

fn document(statements: impl Into<Value>) -> String {
    json!({"Version": "2012-10-17", "Statement": statements.into()}).to_string()
}

fn caller(policy: Option<&str>) -> Caller {
    let policies = policy.iter().map(|text| Arc::new(Policy::for_user(text).unwrap())).collect();
    Caller { user: UserId(2), policies, ..Caller::root("ann".into()) }
}

fn question<'a>(caller: &'a Caller, resource: Resource<'a>, headers: &'a HeaderMap) -> Question<'a> {
    let client = Client { address: [10, 1, 2, 3].into(), is_secure: false, second: 1_800_000_000, signing: None };
    let facts = Facts { client, headers, query: "max-keys=10", is_partial: false };
    Question { caller: Some(caller), action: Action::PutObject, resource, bucket: None, subject: Subject::None, facts }
}

/// Tries every way to share out the text.
fn plainly_matches(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['*', rest @ ..], _) => (0..=text.len()).any(|taken| plainly_matches(rest, &text[taken..])),
        ([wanted, rest @ ..], [first, text @ ..]) => ['?', *first].contains(wanted) && plainly_matches(rest, text),
        (_, []) => false,
    }
}

fn model_matches(pattern: &str, text: &str) -> bool {
    plainly_matches(&Vec::from_iter(pattern.chars()), &Vec::from_iter(text.chars()))
}

#[derive(Clone, Debug)]
struct Rule {
    allows: bool,
    action: (bool, &'static str),
    keys: (bool, Vec<String>),
    address: Option<(bool, &'static str)>,
}

impl Rule {
    fn json(&self) -> Value {
        let not = |is_negated: bool, name: &str| format!("{}{name}", if is_negated { "Not" } else { "" });
        let mut statement = json!({
            "Effect": if self.allows { "Allow" } else { "Deny" },
            not(self.action.0, "Action"): self.action.1,
            not(self.keys.0, "Resource"): Vec::from_iter(self.keys.1.iter().map(|key| format!("arn:aws:s3:::b/{key}"))),
        });
        if let Some((is_negated, network)) = self.address {
            statement["Condition"] = json!({ not(is_negated, "IpAddress"): {"aws:SourceIp": network} });
        }
        statement
    }

    fn applies(&self, key: &str) -> bool {
        model_matches(self.action.1, "s3:PutObject") != self.action.0
            && self.keys.1.iter().any(|pattern| model_matches(pattern, key)) != self.keys.0
            && self.address.is_none_or(|(is_negated, network)| network.starts_with("10.") != is_negated)
    }
}

fn rules() -> impl Strategy<Value = Vec<Rule>> {
    let rarely = || prop::bool::weighted(0.2);
    let action = (rarely(), prop::sample::select(&["*", "s3:*", "s3:Put*", "s3:PutObjec?", "s3:GetObject"][..]));
    let address = prop::option::of((rarely(), prop::sample::select(&["10.0.0.0/8", "10.1.2.3", "11.0.0.0/8"][..])));
    let keys = (rarely(), prop::collection::vec("[aé/*?]{0,4}\\*?", 1..3));
    let rule = (prop::bool::weighted(0.7), action, keys, address);
    prop::collection::vec(rule.prop_map(|(allows, action, keys, address)| Rule { allows, action, keys, address }), 1..6)
}

fn policy_of(rules: &[Rule]) -> String {
    document(Vec::from_iter(rules.iter().map(Rule::json)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn patterns_match_as_a_plain_search_does(pattern in "[abé*?]{0,7}", text in "[abé*]{0,9}") {
        prop_assert_eq!(Pattern::parse(&pattern, true).unwrap().matches(&text, None), model_matches(&pattern, &text));
    }

    #[test]
    fn it_takes_one_allow_and_no_deny(rules in rules(), key in "[aé/]{1,5}") {
        let says = |allows| rules.iter().any(|rule| rule.allows == allows && rule.applies(&key));
        let (caller, headers) = (caller(Some(&policy_of(&rules))), HeaderMap::new());
        let decision = decide(&question(&caller, Resource::Object("b", &key), &headers));
        prop_assert_eq!(decision.is_allowed, Truth::from(says(true) && !says(false)));
    }

    #[test]
    fn a_firm_answer_about_a_prefix_holds_for_each_key(rules in rules(), prefix in "[aé/]{0,3}", rest in "[aé/]{0,4}") {
        let (caller, headers, key) = (caller(Some(&policy_of(&rules))), HeaderMap::new(), format!("{prefix}{rest}"));
        let ask = |resource| decide(&question(&caller, resource, &headers)).is_allowed;
        prop_assert!([Truth::Maybe, ask(Resource::Object("b", &key))].contains(&ask(Resource::Prefix("b", &prefix))));
    }

    #[test]
    fn a_session_policy_only_takes_away(own in rules(), session in rules(), key in "[aé/]{1,5}") {
        let (user, limit, headers) = (caller(Some(&policy_of(&own))), caller(Some(&policy_of(&session))), HeaderMap::new());
        let temporary = Caller { session_policy: limit.policies.first().cloned(), ..user.clone() };
        let ask = |caller| decide(&question(caller, Resource::Object("b", &key), &headers)).is_allowed;
        prop_assert_eq!(ask(&temporary), ask(&user).min(ask(&limit)));
    }

    #[test]
    fn a_misspelt_name_is_refused(rules in rules(), at in any::<prop::sample::Index>()) {
        let text = policy_of(&rules);
        let names: Vec<usize> = text.match_indices("\":").map(|(at, _)| at).collect();
        let (start, end) = text.split_at(*at.get(&names));
        let misspelt = [start, "x", end].concat();
        prop_assert!(Policy::for_user(&misspelt).is_err());
    }

    #[test]
    fn a_damaged_policy_is_refused_or_stored_as_it_is(
        rules in rules(),
        at in any::<prop::sample::Index>(),
        cut in 0usize..6,
        noise in r#"[\[\]{}",:$*a0\\]{0,4}"#,
    ) {
        let mut letters: Vec<char> = policy_of(&rules).chars().collect();
        let start = at.index(letters.len());
        letters.splice(start..letters.len().min(start + cut), noise.chars());
        let text = String::from_iter(letters);
        match Policy::for_user(&text) {
            Ok(policy) => prop_assert_eq!(Policy::try_from(String::from(policy.clone())), Ok(policy)),
            Err(error) => prop_assert!(error.to_string().contains(" line "), "{}", error),
        }
    }
}

#[test]
fn each_operator_compares_as_it_should() {
    let headers = HeaderMap::from_iter(
        [("x-amz-acl", "private"), ("x-amz-tagging", "a=1&b=ann")]
            .map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap())),
    );
    let (acl, absent, keys) = ("s3:x-amz-acl", "s3:x-amz-storage-class", "s3:RequestObjectTagKeys");
    for (operator, key, value, holds) in [
        ("StringEquals", acl, json!(["x", "private"]), true),
        ("StringEquals", acl, json!("priv*"), false),
        ("StringEquals", absent, json!("x"), false),
        ("StringEqualsIfExists", absent, json!("x"), true),
        ("StringEquals", "s3:RequestObjectTag/b", json!("${aws:username}"), true),
        ("StringNotEquals", acl, json!(["x", "private"]), false),
        ("StringNotEquals", absent, json!("x"), true),
        ("StringEqualsIgnoreCase", acl, json!("PRIVATE"), true),
        ("StringLike", acl, json!("p?iv*"), true),
        ("StringLike", acl, json!("priv${*}"), false),
        ("ArnLike", "aws:PrincipalArn", json!("arn:aws:iam::*:user/ann"), true),
        ("NumericLessThan", "s3:max-keys", json!(10), false),
        ("NumericLessThanEquals", "s3:max-keys", json!("10"), true),
        ("NumericNotEquals", "s3:max-keys", json!(9.5), true),
        ("DateGreaterThan", "aws:CurrentTime", json!("2027-01-01"), true),
        ("DateLessThan", "aws:CurrentTime", json!("2027-01-15T09:00:00+02:00"), false),
        ("Bool", "aws:SecureTransport", json!(false), true),
        ("NotIpAddress", "aws:SourceIp", json!(["::1", "10.1.0.0/16"]), false),
        ("Null", absent, json!("true"), true),
        ("Null", acl, json!("true"), false),
        ("Null", acl, json!(false), true),
        ("ForAllValues:StringEquals", keys, json!(["a"]), false),
        ("ForAllValues:StringEquals", absent, json!(["a"]), true),
        ("ForAnyValue:StringEquals", keys, json!(["a"]), true),
        ("ForAnyValue:StringNotEquals", absent, json!(["a"]), false),
    ] {
        let statement =
            json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {operator: {key: value}}});
        let caller = caller(Some(&document(statement)));
        let decision = decide(&question(&caller, Resource::Object("b", "k"), &headers));
        assert_eq!(decision.is_allowed, holds.into(), "{operator} {key} {value}");
    }
}

#[test]
fn what_is_not_understood_is_refused_by_name() {
    for (elements, named) in [
        (r#""Action": "s3:GetObjects", "Resource": "*""#, "s3:GetObjects"),
        (r#""Action": "*", "Resource": "bucket/*""#, "bucket/*"),
        (r#""Action": "*", "Resource": "arn:aws:s3:::b/${jwt:sub}""#, "jwt:sub"),
        (r#""Action": "s3:*""#, "no Resource"),
        (r#""Action": [], "Resource": "*""#, "empty"),
        (r#""Action": "*", "Action": "s3:*", "Resource": "*""#, "duplicate"),
        (r#""Action": "*", "NotAction": "s3:*", "Resource": "*""#, "both"),
        (r#""Action": "*", "Resource": "*", "Principal": "*""#, "Principal"),
        (r#""Action": "*", "Resource": "*", "Condition": {"Bool": {"aws:SourceVpc": "true"}}"#, "aws:SourceVpc"),
        (r#""Action": "*", "Resource": "*", "Condition": {"Fuzzy": {"aws:username": "a"}}"#, "Fuzzy"),
        (r#""Action": "*", "Resource": "*", "Condition": {"Fuzzy": {}}"#, "Fuzzy"),
        (r#""Action": "*", "Resource": "*", "Condition": {"IpAddress": {"aws:SourceIp": "10/8"}}"#, "10/8"),
        (r#""Action": "*", "Resource": "*", "Condition": {"Null": {"s3:prefix": true, "s3:prefix": true}}"#, "twice"),
        (
            &format!(r#""Action": "*", "Resource": "*", "Condition": {{"Null": {{"a": {}"#, "[".repeat(9000)),
            "recursion",
        ),
        (&format!(r#""Sid": "{}""#, "a".repeat(POLICY_BYTES)), "at most"),
        (&format!(r#""Action": "*", "Resource": "arn:aws:s3:::{}""#, r"\u003f".repeat(1001)), "at most"),
    ] {
        let text = format!(r#"{{"Version": "2012-10-17", "Statement": {{"Effect": "Deny", {elements}}}}}"#);
        let error = Policy::for_user(&text).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_bucket_grants_no_admin_action_and_cannot_lock_out_its_owner() {
    let policy = |effect| json!({"Effect": effect, "Principal": "*", "Action": "*", "Resource": "*"});
    let (caller, headers) = (caller(None), HeaderMap::new());
    for (effect, action, expected) in [
        ("Allow", Action::PurgeTrash, Truth::No),
        ("Deny", Action::ListBucket, Truth::No),
        ("Deny", Action::DeleteBucketPolicy, Truth::Yes),
    ] {
        let policy = Policy::for_bucket(&document(policy(effect)), "b").unwrap();
        let bucket = Some(BucketRules { policy: Some(&policy), ..BucketRules::private(caller.user) });
        let decision = decide(&Question { action, bucket, ..question(&caller, Resource::Bucket("b"), &headers) });
        assert_eq!(decision.is_allowed, expected, "{action}");
    }
}

#[test]
fn every_action_on_buckets_is_not_the_admins() {
    for (action, resource, expected) in [
        (json!({"Action": "*"}), "arn:aws:s3:::*", Truth::No),
        (json!({"NotAction": "s3:DeleteBucket"}), "arn:aws:s3:::*", Truth::No),
        (json!({"Action": "admin:*"}), "arn:aws:s3:::*", Truth::Yes),
        (json!({"Action": "*"}), "*", Truth::Yes),
    ] {
        let mut statement = action;
        (statement["Effect"], statement["Resource"]) = ("Allow".into(), resource.into());
        let (caller, headers) = (caller(Some(&document(statement))), HeaderMap::new());
        for (action, resource) in
            [(Action::ManageUsers, Resource::Store), (Action::PurgeTrash, Resource::Object("b", "k"))]
        {
            assert_eq!(decide(&Question { action, ..question(&caller, resource, &headers) }).is_allowed, expected);
        }
    }
}
