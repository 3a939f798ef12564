use master::{BucketAttribute, Expiry, LifecycleRule as Rule};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{check_text, invalid, malformed, rule_id, set, stored};
use crate::error::{error, not_implemented};
use crate::operations::{Call, Reply};
use crate::{conditions, limits, metadata, tags};

const DAY_SECONDS: i64 = 24 * 3600;
const MOST_DAYS: i32 = 1_000_000;

fn count(what: &str, given: Option<i32>, most: i32) -> S3Result<u32> {
    let valid = given.filter(|number| (1..=most).contains(number));
    valid.map(|number| number as u32).ok_or_else(|| invalid(format!("{what} must be given, and is 1 to {most}")))
}

fn expiry(given: LifecycleExpiration) -> S3Result<Expiry> {
    Ok(match (given.days, given.date.as_ref().map(conditions::seconds), given.expired_object_delete_marker) {
        (Some(_), None, None | Some(false)) => Expiry::Days(count("Days", given.days, MOST_DAYS)?),
        (None, Some(second), None | Some(false)) if second >= 0 && second % DAY_SECONDS == 0 => {
            Expiry::Date(seams::Timestamp::from_millis(second as u64 * 1000))
        }
        (None, Some(_), None | Some(false)) => return Err(invalid("an expiry's Date must be at midnight UTC")),
        (None, None, Some(go)) => Expiry::LoneMarkers(go),
        _ => return Err(malformed("an Expiration has one of Days, Date and ExpiredObjectDeleteMarker")),
    })
}

/// A rule with nothing but the filter.
fn filtered(filter: LifecycleRuleFilter) -> S3Result<Rule> {
    let LifecycleRuleFilter { and, prefix, tag, object_size_greater_than, object_size_less_than } = filter;
    let alone = LifecycleRuleAndOperator {
        prefix,
        tags: tag.map(|tag| vec![tag]),
        object_size_greater_than,
        object_size_less_than,
    };
    let is_unused =
        LifecycleRuleAndOperator { prefix: alone.prefix.clone().filter(|own| !own.is_empty()), ..alone.clone() }
            == Default::default();
    if and.is_some() && !is_unused {
        return Err(malformed("a Filter with And has nothing beside it"));
    }
    let all = and.unwrap_or(alone);
    let size =
        |given: Option<i64>| given.map(u64::try_from).transpose().map_err(|_| invalid("a size cannot be negative"));
    let (larger_than, smaller_than) = (size(all.object_size_greater_than)?, size(all.object_size_less_than)?);
    if larger_than.zip(smaller_than).is_some_and(|(least, most)| least >= most) {
        return Err(invalid("ObjectSizeGreaterThan must be below ObjectSizeLessThan"));
    }
    let tags = tags::of_list(all.tags.unwrap_or_default(), limits::OBJECT_TAGS)?;
    Ok(Rule { prefix: all.prefix, tags, larger_than, smaller_than, ..Rule::default() })
}

fn rule(given: LifecycleRule, id: String) -> S3Result<Rule> {
    if given.transitions.is_some() || given.noncurrent_version_transitions.is_some() {
        return Err(not_implemented("a transition to another storage class"));
    }
    let mut rule = match (given.prefix, given.filter) {
        (Some(prefix), Some(_)) if !prefix.is_empty() => {
            return Err(malformed("a rule has a Filter or a Prefix, not both"));
        }
        (_, Some(filter)) => filtered(filter)?,
        (prefix, None) => Rule { has_bare_prefix: prefix.is_some(), prefix, ..Rule::default() },
    };
    rule.prefix.iter().try_for_each(|prefix| check_text("a prefix", prefix, limits::KEY_BYTES))?;
    rule.is_enabled = match given.status.as_str() {
        ExpirationStatus::ENABLED => true,
        ExpirationStatus::DISABLED => false,
        _ => return Err(malformed("a rule's Status is Enabled or Disabled")),
    };
    (rule.id, rule.expiry) = (id, given.expiration.map(expiry).transpose()?);
    if let Some(NoncurrentVersionExpiration { noncurrent_days, newer_noncurrent_versions: kept }) =
        given.noncurrent_version_expiration
    {
        rule.noncurrent_days = Some(count("NoncurrentDays", noncurrent_days, MOST_DAYS)?);
        rule.noncurrent_kept = kept.map(|_| count("NewerNoncurrentVersions", kept, 100)).transpose()?;
    }
    let abort = given.abort_incomplete_multipart_upload;
    rule.upload_days =
        abort.map(|abort| count("DaysAfterInitiation", abort.days_after_initiation, MOST_DAYS)).transpose()?;

    let looks_at_objects = !rule.tags.is_empty() || rule.larger_than.or(rule.smaller_than).is_some();
    if looks_at_objects && (rule.upload_days.is_some() || rule.expiry == Some(Expiry::LoneMarkers(true))) {
        return Err(error(Code::InvalidRequest, "a rule for uploads or delete markers cannot filter by tags or size"));
    }
    if rule.expiry.is_none() && rule.noncurrent_days.or(rule.upload_days).is_none() {
        return Err(error(Code::InvalidRequest, format!("the rule {:?} has no action", rule.id)));
    }
    Ok(rule)
}

pub async fn put(
    call: Call<'_>,
    input: PutBucketLifecycleConfigurationInput,
) -> Reply<PutBucketLifecycleConfigurationOutput> {
    let (given, mut rules) =
        (input.lifecycle_configuration.map(|own| own.rules).unwrap_or_default(), Vec::<Rule>::new());
    if !(1..=limits::LIFECYCLE_RULES).contains(&given.len()) {
        return Err(malformed(format!("a lifecycle has 1 to {} rules", limits::LIFECYCLE_RULES)));
    }
    for mut given in given {
        let id = rule_id(&call, given.id.take(), rules.iter().map(|rule| &rule.id))?;
        rules.push(rule(given, id)?);
    }
    set(&call, BucketAttribute::Lifecycle(rules)).await
}

fn show_filter(rule: &Rule) -> LifecycleRuleFilter {
    let (prefix, mut tags) = (rule.prefix.clone(), tags::show(&rule.tags));
    let [object_size_greater_than, object_size_less_than] =
        [rule.larger_than, rule.smaller_than].map(|own| own.map(|size| size as i64));
    if tags.len() + prefix.iter().len() + rule.larger_than.iter().chain(&rule.smaller_than).count() <= 1 {
        return LifecycleRuleFilter {
            and: None,
            prefix,
            tag: tags.pop(),
            object_size_greater_than,
            object_size_less_than,
        };
    }
    let and = LifecycleRuleAndOperator { prefix, tags: Some(tags), object_size_greater_than, object_size_less_than };
    LifecycleRuleFilter { and: Some(and), ..Default::default() }
}

fn show(rule: &Rule) -> LifecycleRule {
    let number = |count: Option<u32>| count.map(|count| count as i32);
    let expiration = rule.expiry.map(|expiry| match expiry {
        Expiry::Days(days) => LifecycleExpiration { days: number(Some(days)), ..Default::default() },
        Expiry::Date(date) => LifecycleExpiration { date: metadata::timestamp(date), ..Default::default() },
        Expiry::LoneMarkers(go) => LifecycleExpiration { expired_object_delete_marker: Some(go), ..Default::default() },
    });
    let (noncurrent_days, newer_noncurrent_versions) = (number(rule.noncurrent_days), number(rule.noncurrent_kept));
    let abort = |days| AbortIncompleteMultipartUpload { days_after_initiation: Some(days) };
    LifecycleRule {
        id: Some(rule.id.clone()),
        status: ExpirationStatus::from_static(if rule.is_enabled {
            ExpirationStatus::ENABLED
        } else {
            ExpirationStatus::DISABLED
        }),
        prefix: rule.prefix.clone().filter(|_| rule.has_bare_prefix),
        filter: (!rule.has_bare_prefix).then(|| show_filter(rule)),
        expiration,
        noncurrent_version_expiration: noncurrent_days
            .map(|_| NoncurrentVersionExpiration { noncurrent_days, newer_noncurrent_versions }),
        abort_incomplete_multipart_upload: number(rule.upload_days).map(abort),
        transitions: None,
        noncurrent_version_transitions: None,
    }
}

pub async fn get(
    call: Call<'_>,
    _: GetBucketLifecycleConfigurationInput,
) -> Reply<GetBucketLifecycleConfigurationOutput> {
    let rules = stored(call.bucket().attributes.lifecycle(), "NoSuchLifecycleConfiguration", "lifecycle rules")?;
    let rules = Some(rules.iter().map(show).collect());
    Ok(S3Response::new(GetBucketLifecycleConfigurationOutput { rules, ..Default::default() }))
}
