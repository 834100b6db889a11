//! An object's JSON, compressed with LZ4. Objects of one kind are much alike, so the first serves as the dictionary
//! for the others. That saves about 15 KiB for each cache.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::Serialize;

use super::kind::Kind;

#[derive(Debug)]
pub(super) struct CompressedJson {
    dictionary: &'static [u8],
    bytes: Box<[u8]>,
}

/// LZ4 looks no further back.
const MAX_DICTIONARY: usize = 64 * 1024;

fn dictionary(kind: Kind, text: &[u8]) -> &'static [u8] {
    static FIRST_OF_KIND: Mutex<BTreeMap<Kind, &[u8]>> = Mutex::new(BTreeMap::new());
    // A dictionary is never freed, and no credential may outlive its Secret.
    if kind == Kind::Secret {
        return &[];
    }
    let mut firsts = FIRST_OF_KIND.lock().unwrap_or_else(PoisonError::into_inner);
    firsts.entry(kind).or_insert_with(|| text[..text.len().min(MAX_DICTIONARY)].to_vec().leak())
}

impl CompressedJson {
    pub fn new(kind: Kind, value: &impl Serialize) -> Self {
        let text = serde_json::to_vec(value).unwrap_or_default();
        let dictionary = dictionary(kind, &text);
        // A copy, since shrinking a buffer in place would leave a hole beside each object.
        Self { dictionary, bytes: compress_prepend_size_with_dict(&text, dictionary).as_slice().into() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        decompress_size_prepended_with_dict(&self.bytes, self.dictionary).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_object_like_the_first_takes_little_room_and_any_comes_back_whole() {
        let object = |name| json!({"name": name, "spec": Vec::from_iter((0..500_u64).map(|it| it.pow(5) % 1_000_003))});
        let objects = [object("first"), object("second"), json!({}), json!("x".repeat(200_000))];
        let compressed = objects.each_ref().map(|object| CompressedJson::new(Kind::Event, object));
        assert_eq!(compressed.each_ref().map(|it| serde_json::from_slice::<Value>(&it.bytes()).unwrap()), objects);
        assert!(compressed[1].bytes.len() < objects[1].to_string().len() / 10);
    }
}
