//! Finds the redirects and *layouts*, the replies that list the cluster's nodes, in what the engine sends to one client. All
//! else passes unchanged, and is not buffered.

use super::{replies::ReplyScanner, value::Value};

/// A longer reply passes unchanged. The layout of the most pods that can have outside addresses takes about 50 KiB.
const MAX_REPLY: usize = 4 * 1024 * 1024;

/// What a client is told instead. Each method returns `None` to leave the reply as it is.
pub(crate) trait Rewrite {
    fn layout(&self, reply: &[u8]) -> Option<Value>;
    /// Whether the reply names a node, as a layout does.
    fn is_named_in(&self, reply: &[u8]) -> bool;
    /// Takes an error's words before `HOST:PORT`, and returns another error.
    fn redirect(&self, start: &[&str], host: &str) -> Option<String>;
}

#[derive(Clone, Debug)]
pub(super) struct Translator {
    /// `None` once the engine has sent something that is not RESP.
    replies: Option<ReplyScanner>,
    /// The start of a reply that may have to be changed.
    captured: Vec<u8>,
    /// How many layouts the client has asked for, and not got yet.
    awaited: u32,
    /// No other reply can come before the layout. Otherwise, as on a subscribed connection, it is known by its form and
    /// by the names in it.
    layout_is_next: bool,
}

impl Translator {
    pub fn new() -> Self {
        Self { replies: Some(ReplyScanner::default()), captured: Vec::new(), awaited: 0, layout_is_next: false }
    }

    pub fn await_layout(&mut self, is_next: bool) {
        (self.awaited, self.layout_is_next) = (self.awaited.saturating_add(1), is_next);
    }

    pub fn filter(&mut self, mut input: &[u8], rewrite: &impl Rewrite) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len());
        while let (Some(replies), Some(&first)) = (&mut self.replies, input.first()) {
            let may_change = first == b'-' || (self.awaited > 0 && first != b'>');
            let captures = !self.captured.is_empty() || (replies.is_between_replies() && may_change);
            let Ok(rest) = replies.scan_one(input) else {
                self.replies = None;
                output.append(&mut self.captured);
                break;
            };
            if captures { &mut self.captured } else { &mut output }.extend(&input[..input.len() - rest.len()]);
            input = rest;
            if captures && (replies.is_between_replies() || self.captured.len() > MAX_REPLY) {
                self.release(rewrite, &mut output);
            }
        }
        output.extend(input);
        output
    }

    fn release(&mut self, rewrite: &impl Rewrite, output: &mut Vec<u8>) {
        let reply = std::mem::take(&mut self.captured);
        let layout = (self.awaited > 0).then(|| rewrite.layout(&reply)).flatten();
        let layout = layout.filter(|_| self.layout_is_next || rewrite.is_named_in(&reply));
        let is_refusal = self.awaited > 0 && reply.starts_with(b"-NOPERM") && contains(&reply, "'cluster");
        if std::mem::take(&mut self.layout_is_next) || layout.is_some() || is_refusal {
            self.awaited -= 1;
        }
        match layout {
            Some(layout) => layout.write(output),
            None => output.extend(redirect(&reply, rewrite).map_or(reply, String::into_bytes)),
        }
    }
}

/// Returns `None` for any other reply.
fn redirect(reply: &[u8], rewrite: &impl Rewrite) -> Option<String> {
    let line = str::from_utf8(reply.strip_prefix(b"-")?.strip_suffix(b"\r\n")?).ok()?;
    let (start, endpoint) = line.rsplit_once(' ')?;
    let error = rewrite.redirect(&Vec::from_iter(start.split(' ')), endpoint.rsplit_once(':')?.0)?;
    Some(format!("-{error}\r\n"))
}

pub(crate) fn contains(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}
