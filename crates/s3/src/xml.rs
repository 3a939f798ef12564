//! Writing listings. The serializer of s3s costs as much per key as finding the key does, and it leaves control
//! characters as they are, which changes or breaks keys.

use std::fmt::Write;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::S3Response;
use seams::Timestamp;

const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A response's body, to be sent in place of the one that s3s writes.
#[derive(Clone)]
pub struct OwnBody(pub Bytes);

pub struct Xml {
    text: String,
    root: &'static str,
    encodes_names: bool,
    /// Neighbours in a listing often share their second.
    last_time: (i64, String),
}

impl Xml {
    pub fn new(root: &'static str, encodes_names: bool, capacity: usize) -> Self {
        let mut xml = Self::in_namespace(root, "http://s3.amazonaws.com/doc/2006-03-01/");
        xml.text.reserve(capacity);
        Self { encodes_names, ..xml }
    }

    pub fn in_namespace(root: &'static str, namespace: &str) -> Self {
        let text = [r#"<?xml version="1.0" encoding="UTF-8"?><"#, root, r#" xmlns=""#, namespace, r#"">"#].concat();
        Self { text, root, encodes_names: false, last_time: (-1, String::new()) }
    }

    #[inline(always)]
    pub fn element(&mut self, tag: &str, content: impl FnOnce(&mut Self)) {
        self.text.push('<');
        self.text.push_str(tag);
        self.text.push('>');
        content(self);
        self.text.push_str("</");
        self.text.push_str(tag);
        self.text.push('>');
    }

    /// For what cannot hold markup.
    #[inline(always)]
    pub fn plain(&mut self, tag: &str, text: &str) {
        self.element(tag, |xml| xml.text.push_str(text));
    }

    #[inline(always)]
    pub fn number(&mut self, tag: &str, number: impl itoa::Integer) {
        self.plain(tag, itoa::Buffer::new().format(number));
    }

    pub fn flag(&mut self, tag: &str, is_set: bool) {
        self.plain(tag, if is_set { "true" } else { "false" });
    }

    pub fn text(&mut self, tag: &str, text: &str) {
        self.element(tag, |xml| escape(&mut xml.text, text));
    }

    /// A key or a part of one.
    pub fn name(&mut self, tag: &str, name: &str) {
        if self.encodes_names {
            self.element(tag, |xml| xml.text.extend(utf8_percent_encode(name, URL_ESCAPED)));
        } else {
            self.text(tag, name);
        }
    }

    pub fn etag(&mut self, etag: master::Etag) {
        self.element("ETag", |xml| {
            xml.text.push_str("&quot;");
            let _ = write!(xml.text, "{etag}");
            xml.text.push_str("&quot;");
        });
    }

    /// Whole seconds, so that listings agree with `Last-Modified`.
    pub fn time(&mut self, tag: &str, time: Timestamp) {
        if self.last_time.0 != time.seconds() {
            let second = Timestamp::from_millis(time.seconds() as u64 * 1000);
            self.last_time = (time.seconds(), humantime::format_rfc3339_millis(second.into()).to_string());
        }
        self.element(tag, |xml| xml.text.push_str(&xml.last_time.1));
    }

    pub fn person(&mut self, tag: &str, id: &str) {
        self.element(tag, |xml| {
            xml.text("ID", id);
            xml.text("DisplayName", id);
        });
    }

    pub fn finish(mut self) -> Bytes {
        self.text.extend(["</", self.root, ">"]);
        self.text.into()
    }

    pub fn into_response<T: Default>(self) -> S3Response<T> {
        let mut response = S3Response::new(T::default());
        response.extensions.insert(OwnBody(self.finish()));
        response
    }
}

pub fn url_encoded(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, URL_ESCAPED)
}

/// For a key that an answer only repeats, in XML written by s3s.
pub fn unless_unwritable(key: String) -> Option<String> {
    Some(key).filter(|key| !key.contains(|letter: char| letter < ' '))
}

fn escape(xml: &mut String, mut text: &str) {
    while let Some(at) = text.bytes().position(|byte| byte < b' ' || matches!(byte, b'<' | b'>' | b'&')) {
        xml.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'<' => xml.push_str("&lt;"),
            b'>' => xml.push_str("&gt;"),
            b'&' => xml.push_str("&amp;"),
            control => drop(write!(xml, "&#x{control:x};")),
        }
        text = &text[at + 1..];
    }
    xml.push_str(text);
}
