//! Finds where each reply begins in what an engine sends, in RESP2 and RESP3, without keeping any of it.

/// The engine has sent something that is not RESP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NotResp;

#[derive(Clone, Debug, Default)]
pub(super) struct ReplyScanner {
    /// The values that have yet to begin in the current reply or push message.
    values: u64,
    /// The bytes that are left of a string.
    bytes: u64,
    line: Option<Line>,
}

/// The first line of a value, as far as it has been read.
#[derive(Clone, Copy, Debug)]
struct Line {
    kind: u8,
    /// `None` if it is negative, which means null.
    number: Option<u64>,
}

impl ReplyScanner {
    pub fn is_between_replies(&self) -> bool {
        self.values == 0 && self.bytes == 0 && self.line.is_none()
    }

    /// Calls `on_reply` as each reply begins, with the input from there on. Push messages are no replies.
    pub fn scan(&mut self, mut input: &[u8], mut on_reply: impl FnMut(&[u8])) -> Result<(), NotResp> {
        while !input.is_empty() {
            input = self.step(input, &mut on_reply)?;
        }
        Ok(())
    }

    /// Stops at the end of a reply or push message, and returns what follows it.
    pub fn scan_one<'a>(&mut self, mut input: &'a [u8]) -> Result<&'a [u8], NotResp> {
        loop {
            input = self.step(input, |_| {})?;
            if input.is_empty() || self.is_between_replies() {
                return Ok(input);
            }
        }
    }

    fn step<'a>(&mut self, mut input: &'a [u8], mut on_reply: impl FnMut(&[u8])) -> Result<&'a [u8], NotResp> {
        if let Some((&kind, rest)) = input.split_first() {
            if self.bytes > 0 {
                let skipped = self.bytes.min(input.len() as u64);
                (self.bytes, input) = (self.bytes - skipped, &input[skipped as usize..]);
            } else if let Some(line) = self.line.take() {
                input = self.continue_line(line, input)?;
            } else {
                if self.values == 0 && kind != b'>' {
                    on_reply(input);
                    self.values = 1;
                }
                // An attribute comes in addition to the value that it describes, and a push message can come anywhere.
                self.values -= u64::from(!matches!(kind, b'|' | b'>'));
                (self.line, input) = (Some(Line { kind, number: Some(0) }), rest);
            }
        }
        Ok(input)
    }

    /// Returns what follows the line.
    fn continue_line<'a>(&mut self, mut line: Line, input: &'a [u8]) -> Result<&'a [u8], NotResp> {
        let end = input.iter().position(|byte| *byte == b'\n');
        let has_length = match line.kind {
            b'$' | b'=' | b'!' | b'*' | b'~' | b'>' | b'%' | b'|' => true,
            b'+' | b'-' | b':' | b',' | b'#' | b'_' | b'(' => false,
            _ => return Err(NotResp),
        };
        for &byte in input[..end.unwrap_or(input.len())].iter().take_while(|_| has_length) {
            line.number = match (byte, line.number) {
                (b'\r', number) => number,
                (b'-', _) | (b'0'..=b'9', None) => None,
                (b'0'..=b'9', Some(number @ ..=0xffff_ffff)) => Some(number * 10 + u64::from(byte - b'0')),
                _ => return Err(NotResp),
            };
        }
        let Some(end) = end else {
            self.line = Some(line);
            return Ok(&[]);
        };
        match (line.kind, line.number) {
            (b'$' | b'=' | b'!', Some(length)) => self.bytes = length + 2,
            (b'*' | b'~' | b'>', Some(count)) => self.values = self.values.saturating_add(count),
            (b'%' | b'|', Some(pairs)) => self.values = self.values.saturating_add(pairs * 2),
            _ => {}
        }
        Ok(&input[end + 1..])
    }
}
