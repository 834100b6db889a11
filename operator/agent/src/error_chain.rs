//! Formats an error and its causes as one line.

/// Skips a cause whose text is already there, since some libraries include causes in their own message.
pub fn one_line(error: &anyhow::Error) -> String {
    error.chain().map(ToString::to_string).fold(String::new(), |line, cause| match line {
        _ if line.is_empty() => cause,
        _ if line.contains(&cause) => line,
        _ => format!("{line}: {cause}"),
    })
}
