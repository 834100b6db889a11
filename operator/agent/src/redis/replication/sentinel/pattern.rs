//! The patterns of `PSUBSCRIBE`: `*`, `?`, `[a-z]`, `[^a]`, and `\` before a character that is meant as it is.

/// It tracks every length of `channel` that the pattern matches so far, so that no pattern takes long.
pub fn matches(mut pattern: &[u8], channel: &[u8]) -> bool {
    let mut lengths = vec![0];
    while let Some(&shortest) = lengths.first().filter(|_| !pattern.is_empty()) {
        if let [b'*', rest @ ..] = pattern {
            (lengths, pattern) = ((shortest..=channel.len()).collect(), rest);
            continue;
        }
        let (ranges, is_negated) = take_class(&mut pattern);
        let fits = |byte: &u8| ranges.iter().any(|(first, last)| (first..=last).contains(&byte)) != is_negated;
        lengths = lengths.into_iter().filter(|at| channel.get(*at).is_some_and(fits)).map(|at| at + 1).collect();
    }
    lengths.contains(&channel.len())
}

/// Removes the part that matches one byte. Returns its ranges, and whether the byte must be outside them.
fn take_class(pattern: &mut &[u8]) -> (Vec<(u8, u8)>, bool) {
    let (mut ranges, is_negated) = (Vec::new(), pattern.starts_with(b"?") || pattern.starts_with(b"[^"));
    match *pattern {
        [b'?', rest @ ..] => *pattern = rest,
        [b'[', b'^', rest @ ..] | [b'[', rest @ ..] => {
            *pattern = rest;
            while let Some(range) = take_range(pattern) {
                ranges.push(range);
            }
        }
        [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (ranges, *pattern) = (vec![(*byte, *byte)], rest),
        [] => {}
    }
    (ranges, is_negated)
}

/// `None` at the end of the brackets.
fn take_range(pattern: &mut &[u8]) -> Option<(u8, u8)> {
    let (range, rest) = match *pattern {
        [b']', rest @ ..] | rest @ [] => (None, rest),
        [b'\\', byte, rest @ ..] => (Some((*byte, *byte)), rest),
        [one, b'-', other, rest @ ..] => (Some((*one.min(other), *one.max(other))), rest),
        [byte, rest @ ..] => (Some((*byte, *byte)), rest),
    };
    *pattern = rest;
    range
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_pattern_matches_as_in_the_engine() {
        let matches = |pattern: &str| super::matches(pattern.as_bytes(), b"+sdown");
        assert!(["*", "+sdown", "[-+]sdown", "?s*w*", "[^-][r-t]down", r"\+s*", "+sdow[n"].into_iter().all(matches));
        assert!(!["", "+s", "[^+]sdown", "+sdown?", r"\*", "[]+sdown"].into_iter().any(matches));
    }
}
