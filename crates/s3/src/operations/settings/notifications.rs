//! Which events go to which webhook. A webhook is a queue with the ARN `arn:shardwell:sqs::NAME:webhook`.

use access::{Action, Resource};
use master::{BucketAttribute, Subscription};
use s3s::dto::*;
use s3s::{S3Response, S3Result};

use super::{check_text, invalid, malformed, rule_id, set};
use crate::error::not_implemented;
use crate::limits;
use crate::operations::{Call, Reply};

pub fn webhook_arn(name: &str) -> String {
    format!("arn:shardwell:sqs::{name}:webhook")
}

fn subscription(given: QueueConfiguration, id: String) -> S3Result<Subscription> {
    let ["arn", "shardwell" | "minio", "sqs", _region, webhook, "webhook"] =
        given.queue_arn.split(':').collect::<Vec<_>>()[..]
    else {
        return Err(invalid(format!("{:?} is not of the form {}", given.queue_arn, webhook_arn("NAME"))));
    };
    let events: Vec<String> = given.events.into_iter().map(String::from).collect();
    if let Some(unknown) = events.iter().find(|event| !master::Event::exists(event)) {
        return Err(not_implemented(format!("the event {unknown:?}")));
    }
    let (mut prefix, mut suffix) = (None, None);
    for FilterRule { name, value } in given.filter.and_then(|filter| filter.key?.filter_rules).unwrap_or_default() {
        let value = value.unwrap_or_default();
        check_text("a filter", &value, limits::KEY_BYTES)?;
        match name.map(|name| name.as_str().to_ascii_lowercase()).as_deref() {
            Some(FilterRuleName::PREFIX) if prefix.is_none() => prefix = Some(value),
            Some(FilterRuleName::SUFFIX) if suffix.is_none() => suffix = Some(value),
            _ => return Err(invalid("a filter has at most one prefix and one suffix")),
        }
    }
    Ok(Subscription {
        id,
        webhook: webhook.into(),
        events,
        prefix: prefix.unwrap_or_default(),
        suffix: suffix.unwrap_or_default(),
    })
}

pub async fn put(
    call: Call<'_>,
    input: PutBucketNotificationConfigurationInput,
) -> Reply<PutBucketNotificationConfigurationOutput> {
    let (given, mut all) = (input.notification_configuration, Vec::<Subscription>::new());
    if given.event_bridge_configuration.is_some() {
        return Err(not_implemented("EventBridge"));
    }
    let queues = given.queue_configurations.unwrap_or_default();
    if queues.len() > limits::RULES {
        return Err(malformed(format!("there may be at most {} queue configurations", limits::RULES)));
    }
    if !queues.is_empty() {
        call.pass.ask(Resource::Bucket(&input.bucket), &call.headers, "").to(Action::UseWebhook).require()?;
    }
    for mut queue in queues {
        let id = rule_id(&call, queue.id.take(), all.iter().map(|one| &one.id))?;
        let new = subscription(queue, id)?;
        // As on AWS. It also bounds what one change adds to a commit.
        if let Some(old) = all.iter().find(|old| old.overlaps(&new)) {
            return Err(invalid(format!(
                "{:?} and {:?} could both send one event to the same webhook",
                old.id, new.id
            )));
        }
        all.push(new);
    }
    set(&call, BucketAttribute::Subscriptions(all)).await
}

fn show(own: &Subscription) -> QueueConfiguration {
    let rules = [(FilterRuleName::PREFIX, &own.prefix), (FilterRuleName::SUFFIX, &own.suffix)];
    let rule = |(name, value): (_, &String)| FilterRule {
        name: Some(FilterRuleName::from_static(name)),
        value: Some(value.clone()),
    };
    let rules: Vec<_> = rules.into_iter().filter(|(_, value)| !value.is_empty()).map(rule).collect();
    let filter = (!rules.is_empty())
        .then_some(NotificationConfigurationFilter { key: Some(S3KeyFilter { filter_rules: Some(rules) }) });
    let events = own.events.iter().cloned().map(Event::from).collect();
    QueueConfiguration { id: Some(own.id.clone()), queue_arn: webhook_arn(&own.webhook), events, filter }
}

pub async fn get(
    call: Call<'_>,
    _: GetBucketNotificationConfigurationInput,
) -> Reply<GetBucketNotificationConfigurationOutput> {
    let queue_configurations = call.bucket().attributes.subscriptions().map(|all| all.iter().map(show).collect());
    Ok(S3Response::new(GetBucketNotificationConfigurationOutput { queue_configurations, ..Default::default() }))
}
