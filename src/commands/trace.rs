use std::io::Write;
use std::time::Duration;

use admin::TraceReport;
use anyhow::Result;
use s3::Record;
use serde_json::json;

use super::output::{bytes, printable};
use super::{Options, key};

const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Trace {
    /// Only requests for keys that start so
    #[arg(value_name = "BUCKET[/PREFIX]")]
    name: Option<String>,
    /// Only those that were refused, or failed
    #[arg(long)]
    errors: bool,
    /// Only those that took this long, such as 100ms
    #[arg(long, value_name = "TIME")]
    slower: Option<humantime::Duration>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    count: Option<usize>,
}

fn about<'a>(record: &'a Record, name: &str) -> &'a str {
    record.about.get(name).and_then(|values| values.first()).map_or("", String::as_str)
}

fn describe(node: &str, record: &Record) -> String {
    let Record { time, request_id, client, user, operation, path, status, error, milliseconds, .. } = record;
    let subject = match [about(record, "call"), about(record, "bucket"), about(record, "key")] {
        ["", "", _] => path.clone(),
        ["", bucket, key] => format!("{bucket}/{key}"),
        [call, ..] => call.into(),
    };
    let (size, user) = (bytes(record.received_bytes + record.sent_bytes), user.as_deref().unwrap_or("-"));
    let (node, error) =
        (if node.is_empty() { String::new() } else { format!(" on {node}") }, error.as_deref().unwrap_or_default());
    printable(format!("{time} {request_id} {status} {milliseconds:>8.2} ms {size:>10}  {user}@{client}{node}  {operation} {subject}  {error}").trim_end())
}

impl Trace {
    fn wants(&self, record: &Record) -> bool {
        let is_within = |name: &String| {
            let (bucket, prefix) = name.split_once('/').unwrap_or((name, ""));
            about(record, "bucket") == bucket && about(record, "key").starts_with(prefix)
        };
        self.name.as_ref().is_none_or(is_within)
            && (!self.errors || record.status >= 400)
            && self.slower.is_none_or(|least| record.milliseconds >= least.as_secs_f64() * 1000.0)
    }

    pub async fn run(&self, options: &Options) -> Result<()> {
        let store = options.client(&options.endpoint, key()?)?.into_store(None);
        let (mut last, mut left) = (TraceReport::default(), self.count.unwrap_or(usize::MAX));
        while left > 0 {
            let report: TraceReport = store.admin("trace", &[("cursors", &json!(last.cursors).to_string())]).await?;
            if last.cursors.is_empty() {
                eprintln!("tracing {} node(s); Ctrl-C stops", report.cursors.len());
            }
            if report.missed > 0 {
                eprintln!("{} requests came too fast to be shown", report.missed);
            }
            for (node, record) in report.records.iter().filter(|(_, record)| self.wants(record)).take(left) {
                let mut fields = json!(record);
                fields["node"] = json!(node);
                let line = if options.json { fields.to_string() } else { describe(node, record) };
                if writeln!(std::io::stdout(), "{line}").is_err() {
                    return Ok(());
                }
                left -= 1;
            }
            last = report;
            tokio::time::sleep(ASK_EVERY).await;
        }
        Ok(())
    }
}
