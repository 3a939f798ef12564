//! XML that s3s would misread. It skips CDATA, and what it does not know among the children of the root, and it ends a
//! number at its first other character.

use quick_xml::Reader;
use quick_xml::events::Event;
use s3s::{S3Error, S3ErrorCode as Code, S3Result};

use crate::error::{error, not_implemented};
use crate::limits;

const NUMBERS: [&str; 10] = [
    "Days",
    "DaysAfterInitiation",
    "MaxAgeSeconds",
    "NewerNoncurrentVersions",
    "NoncurrentDays",
    "ObjectSizeGreaterThan",
    "ObjectSizeLessThan",
    "PartNumber",
    "Size",
    "Years",
];

/// `number` names the element, if it holds one.
fn fault_in_text(event: &Event, number: Option<&str>) -> Option<S3Error> {
    let no_number = || number.map(|name| error(Code::MalformedXML, format!("{name} takes a whole number, in digits")));
    match event {
        Event::CData(_) => Some(not_implemented("CDATA in place of escaped text")),
        Event::Text(text) if text.parse::<i64>().is_err() => no_number(),
        Event::GeneralRef(reference) => no_number().or_else(|| {
            let letter = reference.resolve_char_ref().ok()?.filter(|letter| letter.len_utf16() > 1)?;
            Some(not_implemented(format!("a character reference in place of {letter:?}")))
        }),
        _ => None,
    }
}

/// An empty element asks for nothing, and passes. What is not well formed is left to s3s.
pub fn check_shape(xml: &[u8], known: &[&str]) -> S3Result {
    let (mut reader, mut depth, mut opened, mut unknown) = (Reader::from_reader(xml), 0, None::<String>, None);
    let (mut number, mut misread) = (None, None);
    reader.config_mut().trim_text(true);
    loop {
        let (event, just_opened) = (reader.read_event(), opened.take());
        unknown = unknown.or(just_opened.filter(|_| !matches!(event, Ok(Event::End(_)))));
        match event {
            Ok(Event::End(_)) => (depth, number) = (depth - 1, None),
            Ok(Event::Start(_)) if depth == limits::XML_DEPTH => {
                return Err(error(Code::MalformedXML, format!("elements nest at most {depth} deep")));
            }
            Ok(Event::Start(start)) => {
                depth += 1;
                let is_unknown = depth == 2 && !known.contains(&start.name().as_ref());
                opened = is_unknown.then(|| start.name().as_ref().chars().take(64).collect());
                number = NUMBERS.into_iter().find(|&name| name == start.name().as_ref());
            }
            Ok(Event::Eof) | Err(_) => {
                let unknown = unknown.map(|name| not_implemented(format!("the element {name:?}")));
                return unknown.or(misread).map_or(Ok(()), Err);
            }
            Ok(event) => misread = misread.or_else(|| fault_in_text(&event, number)),
        }
    }
}
