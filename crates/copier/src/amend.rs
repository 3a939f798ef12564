//! Bringing over what can change without a new version: tags, a legal hold and a retention.

use client::Entry;
use client::escape;
use http::Method;

use crate::Pair;
use crate::error::Outcome;
use crate::head::{Head, LOCK_MODE, LOCK_UNTIL};
use crate::pair::count;

impl Pair {
    /// A retention is never made weaker.
    pub(crate) async fn amend(&self, (from, original): (&Entry, &Head), (to, copy): (&Entry, &Head)) -> Outcome<()> {
        let (tags, tags_of_copy) = tokio::try_join!(self.from.tags(from, original), self.to.tags(to, copy))?;
        let mut documents = Vec::new();
        if tags != tags_of_copy {
            let tag = |(key, value): &(String, String)| {
                format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", escape(key), escape(value))
            };
            documents.push((
                "tagging",
                format!("<Tagging><TagSet>{}</TagSet></Tagging>", String::from_iter(tags.iter().map(tag))),
            ));
        }
        if original.is_held() != copy.is_held() {
            let status = if original.is_held() { "ON" } else { "OFF" };
            documents.push(("legal-hold", format!("<LegalHold><Status>{status}</Status></LegalHold>")));
        }
        let is_longer =
            |until| copy.retained_until().is_none_or(|own| own + std::time::Duration::from_secs(1) <= until);
        let is_stricter = [original, copy].map(|head| head.text(LOCK_MODE)) == ["COMPLIANCE", "GOVERNANCE"];
        if self.binding_until(original).is_some_and(|until| is_stricter || is_longer(until)) {
            let [mode, until] = [LOCK_MODE, LOCK_UNTIL].map(|name| escape(original.text(name)));
            documents.push((
                "retention",
                format!("<Retention><Mode>{mode}</Mode><RetainUntilDate>{until}</RetainUntilDate></Retention>"),
            ));
        }
        count(&self.counts.amended, (!documents.is_empty()).into());
        for (name, document) in documents {
            let put = self.to.about(Method::PUT, to, &[(name, "")]).document(document);
            let put = if is_stricter && name == "retention" {
                put.header("x-amz-bypass-governance-retention", "true")
            } else {
                put
            };
            put.done().await.map_err(self.to.blame())?;
        }
        Ok(())
    }
}
