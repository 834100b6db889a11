//! The server's side of RESP, as far as discovery needs it.

use std::io::Write;

/// No discovery command is nearly this long, but a password may be.
const MAX_COMMAND: usize = 16 * 1024;

pub type RespCommand = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Status(&'static str),
    Error(String),
    Integer(usize),
    Text(Vec<u8>),
    Null,
    List(Vec<Reply>),
    Map(Vec<(&'static str, Reply)>),
    Push(Vec<Reply>),
}

pub fn text(text: impl ToString) -> Reply {
    Reply::Text(text.to_string().into_bytes())
}

impl Reply {
    pub fn encode(&self, resp3: bool, out: &mut Vec<u8>) {
        let mut line = |kind: char, rest: &dyn std::fmt::Display| drop(write!(out, "{kind}{rest}\r\n"));
        match self {
            Self::Status(status) => line('+', status),
            Self::Error(error) => line('-', error),
            Self::Integer(number) => line(':', number),
            Self::Null if resp3 => line('_', &""),
            Self::Null => line('*', &-1),
            Self::Text(bytes) => {
                line('$', &bytes.len());
                out.extend(bytes.iter().chain(b"\r\n"));
            }
            Self::List(items) | Self::Push(items) => {
                line(if resp3 && matches!(self, Self::Push(_)) { '>' } else { '*' }, &items.len());
                items.iter().for_each(|item| item.encode(resp3, out));
            }
            Self::Map(pairs) => {
                if resp3 {
                    line('%', &pairs.len())
                } else {
                    line('*', &(pairs.len() * 2))
                }
                for (name, value) in pairs {
                    text(name).encode(resp3, out);
                    value.encode(resp3, out);
                }
            }
        }
    }
}

/// Removes the first command from `unread`, if all of it has arrived.
pub fn take_command(unread: &mut Vec<u8>) -> Result<Option<RespCommand>, &'static str> {
    let mut rest = unread.as_slice();
    let Some(command) = parse(&mut rest)? else {
        return if unread.len() > MAX_COMMAND { Err("the command is too long") } else { Ok(None) };
    };
    unread.drain(..unread.len() - rest.len());
    Ok(Some(command))
}

fn parse(rest: &mut &[u8]) -> Result<Option<RespCommand>, &'static str> {
    let Some(first) = take_line(rest) else { return Ok(None) };
    if !first.starts_with(b"*") {
        return Ok(Some(first.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).map(Vec::from).collect()));
    }
    let mut words = Vec::new();
    for _ in 0..length(first, b"*")? {
        let Some(header) = take_line(rest) else { return Ok(None) };
        let Some((word, after)) = rest.split_at_checked(length(header, b"$")? + 2) else { return Ok(None) };
        words.push(word.strip_suffix(b"\r\n").ok_or("a string is longer than announced")?.to_vec());
        *rest = after;
    }
    Ok(Some(words))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
    *rest = &after[1..];
    Some(line.strip_suffix(b"\r").unwrap_or(line))
}

fn length(line: &[u8], kind: &[u8]) -> Result<usize, &'static str> {
    let number = line.strip_prefix(kind).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    number.filter(|number| *number <= MAX_COMMAND).ok_or("expected a length within the limit")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_taken_only_when_it_is_whole() {
        let whole = b"*2\r\n$4\r\nAUTH\r\n$4\r\n\r\n\0\xff\r\n";
        for cut in 0..whole.len() {
            assert_eq!(take_command(&mut whole[..cut].to_vec()), Ok(None), "{cut}");
        }
        let mut unread = [whole, &b"PING  x\r\n"[..]].concat();
        assert_eq!(take_command(&mut unread), Ok(Some(vec![b"AUTH".to_vec(), b"\r\n\0\xff".to_vec()])));
        assert_eq!(take_command(&mut unread), Ok(Some(vec![b"PING".to_vec(), b"x".to_vec()])));
        assert!(unread.is_empty());
    }

    #[test]
    fn nonsense_and_endless_commands_are_refused() {
        for bad in [
            &b"*-1\r\n"[..],
            b"*1\r\n$99999999999999999999\r\n",
            b"*1\r\n:1\r\n",
            b"*1\r\n$1\r\nabc\r\n",
            &[b'a'; 20_000],
        ] {
            assert!(take_command(&mut bad.to_vec()).is_err());
        }
    }

    #[test]
    fn fuzz_commands() {
        let commands = |pieces: std::slice::Chunks<u8>| {
            let (mut unread, mut commands) = (Vec::new(), Vec::new());
            for piece in pieces {
                unread.extend(piece);
                while let Some(command) = take_command(&mut unread).ok()? {
                    commands.push(command);
                }
            }
            Some(commands)
        };
        larder_campaign::fuzz::bytes(&["*2\r\n$4\r\nAUTH\r\n$3\r\na b\r\nPING x\r\n*1\r\n$0\r\n\r\n"], |bytes| {
            let bytes = &bytes[..bytes.len().min(2000)];
            let at_once = commands(bytes.chunks(2000));
            assert_eq!(commands(bytes.chunks(7)), at_once, "how it arrives makes no difference");
            at_once.is_some()
        });
    }
}
