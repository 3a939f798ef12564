//! Text in XML.

use roxmltree::Document;

/// The text of the first element called `tag`, also in a fragment.
pub fn element(xml: &str, tag: &str) -> Option<String> {
    let escaped = xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0;
    let alone = format!("<a>{escaped}</a>");
    // A message may name a key with a character that XML does not allow.
    let Ok(document) = Document::parse(&alone) else { return Some(escaped.into()) };
    Some(document.root_element().text().unwrap_or_default().into())
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_as_it_was() {
        let text = "a&lt;<b>\r\n\"";
        assert_eq!(element(&format!("<A/><B>{}</B>", escape(text)), "B").unwrap(), text);
        assert_eq!(element("<B>&#34;&#x41;</B>", "B").unwrap(), "\"A");
    }
}
