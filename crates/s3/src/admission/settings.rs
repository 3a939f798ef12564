//! How s3s is set up.

use std::sync::Arc;

use s3s::config::{S3Config, S3ConfigProvider};

use super::Visit;
use crate::limits;

pub struct Settings(Arc<S3Config>);

impl Default for Settings {
    fn default() -> Self {
        let mut settings = S3Config::default();
        settings.xml_max_body_size = limits::XML_BYTES as usize;
        settings.presigned_url_max_skew_time_secs = limits::CLOCK_SKEW.as_secs() as u32;
        // The operations have their own limits, and name them.
        (settings.put_object_max_size, settings.custom_route_max_body_size) = (None, None);
        settings.normalize_content_length = false;
        // Signature Version 2 does not cover `x-id`.
        settings.operation_id_routing = false;
        // Forms are not for s3s. If one did get there, it could be held in memory before anyone is let in.
        (settings.post_object_max_file_size, settings.form_max_fields_size) = (0, 0);
        Self(Arc::new(settings))
    }
}

impl S3ConfigProvider for Settings {
    fn snapshot(&self) -> Arc<S3Config> {
        let (mut settings, visit) = (self.0.clone(), Visit::current());
        if !visit.hoisted.is_empty() {
            Arc::make_mut(&mut settings).unsigned_amz_header_allowlist = visit.hoisted.clone();
        }
        settings
    }
}
