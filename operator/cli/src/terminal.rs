/// Status, manifests and file names hold users' text, which must not steer the terminal, add a line or reorder one.
pub fn printable(text: &str) -> String {
    let is_layout = |it| matches!(it, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|it: char| it.is_control() || is_layout(it), " ")
}
