//! Text with `*`, `?` and `${aws:username}`.

use crate::Truth;

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Text(String),
    UserName,
    AnyOne,
    AnyRun,
}

#[derive(Clone, Debug)]
pub struct Pattern(Vec<Token>);

/// With `*` as the only wildcard.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let tokens = pattern.split('*').flat_map(|piece| [Token::AnyRun, Token::Text(piece.into())]);
    Pattern(tokens.skip(1).collect()).matches(text, None)
}

impl Token {
    /// `None` for a wildcard, and for the name of an anonymous caller, which matches nothing.
    fn literal<'a>(&'a self, user: Option<&'a str>) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::UserName => user,
            Self::AnyOne | Self::AnyRun => None,
        }
    }

    fn strip<'a>(&self, text: &'a str, user: Option<&str>) -> Option<&'a str> {
        match self {
            Self::AnyOne => without_first(text),
            _ => text.strip_prefix(self.literal(user)?),
        }
    }
}

fn without_first(text: &str) -> Option<&str> {
    text.strip_prefix(|_| true)
}

impl Pattern {
    pub fn anything() -> Self {
        Self(vec![Token::AnyRun])
    }

    pub fn parse(mut text: &str, has_wildcards: bool) -> Result<Self, String> {
        let mut tokens = Vec::new();
        while let Some(first) = text.chars().next() {
            let (mut letter, mut token) = (first, None);
            text = &text[first.len_utf8()..];
            match first {
                '*' if has_wildcards => token = Some(Token::AnyRun),
                '?' if has_wildcards => token = Some(Token::AnyOne),
                '$' if text.starts_with('{') => {
                    let name;
                    (name, text) = text[1..].split_once('}').ok_or("a variable has no closing brace")?;
                    match name.to_ascii_lowercase().as_str() {
                        "aws:username" | "aws:userid" => token = Some(Token::UserName),
                        "*" | "?" | "$" => letter = char::from(name.as_bytes()[0]),
                        _ => return Err(format!("the variable {name:?} is not aws:username or aws:userid")),
                    }
                }
                _ => {}
            }
            match (token, tokens.last_mut()) {
                (Some(Token::AnyRun), Some(Token::AnyRun)) => {}
                (Some(token), _) => tokens.push(token),
                (None, Some(Token::Text(text))) => text.push(letter),
                (None, _) => tokens.push(Token::Text(letter.into())),
            }
        }
        Ok(Self(tokens))
    }

    pub fn is_anything(&self) -> bool {
        self.0 == [Token::AnyRun]
    }

    /// How many passes over a text matching it can take.
    pub fn cost(&self) -> usize {
        self.0.iter().filter(|token| !matches!(token, Token::Text(_))).count()
    }

    pub fn is_fixed(&self) -> bool {
        self.0.iter().all(|token| matches!(token, Token::Text(_)))
    }

    /// For one without wildcards.
    pub fn expand(&self, user: Option<&str>) -> Option<String> {
        self.0.iter().map(|token| token.literal(user)).collect()
    }

    /// Only the last `*` is ever tried again: whatever an earlier one could take, it can take too.
    pub fn matches(&self, text: &str, user: Option<&str>) -> bool {
        let (mut tokens, mut text, mut retry) = (self.0.as_slice(), text, None);
        loop {
            let next = match tokens {
                [] if text.is_empty() => return true,
                [] => None,
                [Token::AnyRun] => return true,
                [Token::AnyRun, Token::Text(end)] => return text.ends_with(end),
                [Token::AnyRun, rest @ ..] => {
                    let Some(at) = rest[0].literal(user).map_or(Some(0), |literal| text.find(literal)) else {
                        return false;
                    };
                    retry = without_first(&text[at..]).map(|later| (tokens, later));
                    Some((rest, &text[at..]))
                }
                [token, rest @ ..] => token.strip(text, user).map(|text| (rest, text)),
            };
            let Some(next) = next.or_else(|| retry.take()) else { return false };
            (tokens, text) = next;
        }
    }

    pub fn may_start_with(&self, mut start: &str, user: Option<&str>) -> bool {
        for token in &self.0 {
            match token.strip(start, user) {
                Some(rest) => start = rest,
                None => {
                    let goes_on = token.literal(user).is_some_and(|literal| literal.starts_with(start));
                    return goes_on || start.is_empty() || *token == Token::AnyRun;
                }
            }
        }
        start.is_empty()
    }

    /// Whether it matches every text that begins with `start`.
    pub fn matches_all_after(&self, start: &str, user: Option<&str>) -> Truth {
        match self.0.last() {
            Some(Token::AnyRun) if self.matches(start, user) => Truth::Yes,
            _ if self.may_start_with(start, user) => Truth::Maybe,
            _ => Truth::No,
        }
    }
}
