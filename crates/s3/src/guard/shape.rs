//! s3s skips, at any depth, what it does not know among the children of an XML body's root.

use quick_xml::Reader;
use quick_xml::events::Event;
use s3s::{S3ErrorCode as Code, S3Result};

use crate::error::{error, not_implemented};
use crate::limits;

/// An empty element asks for nothing, and passes. What is not well formed is left to s3s.
pub fn check_shape(xml: &[u8], known: &[&str]) -> S3Result {
    let (mut reader, mut depth, mut opened, mut unknown) = (Reader::from_reader(xml), 0, None::<String>, None);
    reader.config_mut().trim_text(true);
    loop {
        let (event, just_opened) = (reader.read_event(), opened.take());
        unknown = unknown.or(just_opened.filter(|_| !matches!(event, Ok(Event::End(_)))));
        match event {
            Ok(Event::End(_)) => depth -= 1,
            Ok(Event::Start(_)) if depth == limits::XML_DEPTH => {
                return Err(error(Code::MalformedXML, format!("elements nest at most {depth} deep")));
            }
            Ok(Event::Start(start)) => {
                depth += 1;
                let is_unknown = depth == 2 && !known.contains(&start.name().as_ref());
                opened = is_unknown.then(|| start.name().as_ref().chars().take(64).collect());
            }
            Ok(Event::Eof) | Err(_) => {
                return unknown.map_or(Ok(()), |name| Err(not_implemented(format!("the element {name:?}"))));
            }
            Ok(_) => {}
        }
    }
}
