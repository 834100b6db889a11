//! Suggestions for misspelt names.

/// The known name with the smallest edit distance from `name`, unless more than half of the characters differ.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No known name is this long, and the comparison takes quadratic time.
    const MAX_LENGTH: usize = 100;
    let name = Some(name.to_ascii_lowercase()).filter(|name| name.len() <= MAX_LENGTH)?;
    let distances = known.into_iter().map(|known| (strsim::osa_distance(&name, &known.to_ascii_lowercase()), known));
    distances
        .filter(|(distance, known)| distance * 2 <= name.chars().count().max(known.len()))
        .min()
        .map(|(_, known)| known)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_typo_is_corrected_and_nonsense_is_not() {
        let known = ["maxmemory", "maxmemory-policy", "hz"];
        assert_eq!(nearest("maxmemroy-policy", known), Some("maxmemory-policy"));
        assert_eq!(nearest("MaxMemory_", known), Some("maxmemory"));
        assert_eq!(nearest("colour", known), None);
    }
}
