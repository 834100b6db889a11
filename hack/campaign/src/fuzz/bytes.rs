//! Mutations of a byte string.

use proptest::{
    prelude::*,
    sample::{Index, select},
};

const NUMBERS: [&str; 14] = [
    "0",
    "-1",
    "+1",
    "1.5",
    "1e99",
    "16384",
    "65535",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
    "99999999999999999999999999999999999999999",
];

/// Bytes that are special in one of the parsed formats or to a terminal. `WORDS` adds UTF-8 of each length.
const PUNCTUATION: &[u8] = b" \t\r\n\0\x1b\"'\\[]{}()*&!#%$@|<>:;,.-+=/?~_";
const WORDS: [&str; 14] = [
    "\r\n", "---", "...", "<<: ", "null", "\\u001b", "\\ud800", "é", "€", "🥫", "\u{feff}", "\u{85}", "\u{9b}",
    "\u{202e}",
];

#[derive(Clone, Debug)]
pub struct Edit {
    place: Index,
    length: usize,
    action: Action,
}

#[derive(Clone, Debug)]
enum Action {
    Remove,
    Truncate,
    Insert(Vec<u8>),
    Replace(Vec<u8>),
    ReplaceNextNumber(&'static str),
    Repeat(usize),
    CopyTo(Index),
}

pub fn edit() -> impl Strategy<Value = Edit> {
    let token = prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        select(PUNCTUATION).prop_map(|byte| vec![byte]),
        select(&WORDS[..]).prop_map(Vec::from),
    ];
    let action = prop_oneof![
        2 => Just(Action::Remove),
        1 => Just(Action::Truncate),
        4 => token.clone().prop_map(Action::Insert),
        2 => token.prop_map(Action::Replace),
        3 => select(&NUMBERS[..]).prop_map(Action::ReplaceNextNumber),
        1 => select(&[2, 3, 200][..]).prop_map(Action::Repeat),
        2 => any::<Index>().prop_map(Action::CopyTo),
    ];
    let length = prop_oneof![1..4usize, 1..60usize];
    (any::<Index>(), length, action).prop_map(|(place, length, action)| Edit { place, length, action })
}

pub fn apply(mut bytes: Vec<u8>, edit: &Edit) -> Vec<u8> {
    let start = edit.place.index(bytes.len() + 1);
    let span = start..bytes.len().min(start + edit.length);
    let (span, new) = match &edit.action {
        Action::Remove => (span, Vec::new()),
        Action::Truncate => (start..bytes.len(), Vec::new()),
        Action::Insert(token) => (start..start, token.clone()),
        Action::Replace(token) => (span, token.clone()),
        Action::ReplaceNextNumber(number) => {
            let start = start + bytes[start..].iter().position(u8::is_ascii_digit).unwrap_or(0);
            (start..start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count(), Vec::from(*number))
        }
        Action::Repeat(times) => (span.clone(), bytes[span].repeat(*times)),
        Action::CopyTo(place) => {
            let place = place.index(bytes.len() + 1);
            (place..place, bytes[span].to_vec())
        }
    };
    bytes.splice(span, new);
    bytes
}
