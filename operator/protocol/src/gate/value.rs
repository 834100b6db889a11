//! One whole reply, in RESP2 or RESP3. Writing it again keeps each value's type, which the RESP crates do not.

/// Deeper than any layout.
const MAX_DEPTH: usize = 8;

/// The `u8` is the byte that gives the type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    /// A value of one line, such as a number or a null.
    Line(u8, Vec<u8>),
    Text(u8, Vec<u8>),
    /// A map's keys and values alternate, as they do in RESP2.
    List(u8, Vec<Value>),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(b'$', text.into())
    }

    pub fn number(number: u16) -> Self {
        Self::Line(b':', number.to_string().into())
    }

    pub fn parse(mut input: &[u8]) -> Option<Self> {
        take(&mut input, MAX_DEPTH)
    }

    pub fn as_text(&self) -> Option<&[u8]> {
        if let Self::Text(_, text) = self { Some(text) } else { None }
    }

    pub fn as_list(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::List(_, items) = self { Some(items) } else { None }
    }

    /// In a map.
    pub fn field(&mut self, name: &str) -> Option<&mut Self> {
        let (pairs, _) = self.as_list()?.as_chunks_mut();
        pairs.iter_mut().find_map(|[key, value]| (key.as_text() == Some(name.as_bytes())).then_some(value))
    }

    pub fn write(&self, output: &mut Vec<u8>) {
        let mut line = |kind: u8, text: &[u8]| output.extend([&[kind], text, b"\r\n"].concat());
        match self {
            Self::Line(kind, text) => line(*kind, text),
            Self::Text(kind, text) => {
                line(*kind, text.len().to_string().as_bytes());
                output.extend([text, &b"\r\n"[..]].concat());
            }
            Self::List(kind, items) => {
                line(*kind, (items.len() / values_per_item(*kind)).to_string().as_bytes());
                items.iter().for_each(|item| item.write(output));
            }
        }
    }
}

fn values_per_item(kind: u8) -> usize {
    if kind == b'%' { 2 } else { 1 }
}

fn take(input: &mut &[u8], depth: usize) -> Option<Value> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    let (&kind, line) = input.split_off(..=end)?.strip_suffix(b"\r\n")?.split_first()?;
    let length = str::from_utf8(line).ok().and_then(|text| text.parse::<u32>().ok()).map(|it| it as usize);
    Some(match (kind, length) {
        (b'$' | b'=', Some(length)) => Value::Text(kind, input.split_off(..length + 2)?[..length].into()),
        (b'*' | b'%' | b'~', Some(length)) => {
            let items = (0..length * values_per_item(kind)).map(|_| take(input, depth.checked_sub(1)?));
            Value::List(kind, items.collect::<Option<_>>()?)
        }
        (b'!' | b'|' | b'>', _) => return None,
        _ => Value::Line(kind, line.into()),
    })
}
