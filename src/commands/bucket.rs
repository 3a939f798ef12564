use admin::BucketReport;
use anyhow::Result;

use super::output::bytes;
use super::{Options, given};

#[derive(clap::Subcommand)]
pub enum Bucket {
    /// Change the settings that are given, and show all. A layout applies to new data; `recode` converts the old
    Set {
        bucket: String,
        /// Parity shards, or `default` for the store's
        #[arg(long, value_name = "M", conflicts_with = "replicas")]
        parity: Option<String>,
        /// Whole copies, in place of erasure coding
        #[arg(long, value_name = "R")]
        replicas: Option<String>,
        /// How long deleted objects are kept, such as 7d, or `default`
        #[arg(long, value_name = "TIME")]
        trash_keep: Option<String>,
        /// The most that its versions and unfinished uploads may hold, such as 1TiB, or `none`
        #[arg(long, value_name = "SIZE")]
        quota: Option<String>,
        /// Give it and all its objects to this user. That turns its ACLs off
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
    },
}

impl Bucket {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let Self::Set { bucket, parity, replicas, trash_keep, quota, owner } = self;
        let arguments = [
            ("bucket", Some(bucket.trim_end_matches('/'))),
            ("parity", parity.as_deref()),
            ("replicas", replicas.as_deref()),
            ("trash-keep", trash_keep.as_deref()),
            ("quota", quota.as_deref()),
            ("owner", owner.as_deref()),
        ];
        options.print(&options.call("bucket-set", &given(&arguments)).await?, |report: &BucketReport| {
            let layout = report
                .parity
                .map(|parity| format!("EC:{parity}"))
                .or(report.replicas.map(|copies| format!("{copies} replicas")));
            let [layout, keep] = [layout, report.trash_keep.clone()].map(|own| own.unwrap_or("the store's".into()));
            let (owner, used, quota) = (&report.owner, bytes(report.used_bytes), report.quota_bytes.map_or("none".into(), bytes));
format!("Owner:       {owner}\nLayout:      {layout}\nTrash kept:  {keep}\nUsed:        {used}\nQuota:       {quota}")
        })
    }
}
