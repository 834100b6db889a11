//! An object's JSON, compressed with LZ4. Objects of one kind are much alike, so a few of them serve as the dictionary
//! for the others.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use kube::api::ObjectMeta;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use super::{any_object::AnyObject, kind::Kind};

#[derive(Debug)]
pub(super) struct CompressedJson {
    dictionary: Arc<[u8]>,
    bytes: Box<[u8]>,
}

/// Each compression reads all of it.
const MAX_DICTIONARY: usize = 12 * 1024;

/// The 1st, 4th, 16th… object of a kind is added to its dictionary. The first alone may be unlike the rest, as a pod is before
/// it has a status. And each version of a dictionary is kept while an object uses it, so there must be few.
fn dictionary(kind: Kind, sample: impl FnOnce() -> Vec<u8>) -> Arc<[u8]> {
    type Dictionaries = BTreeMap<Kind, (u64, Arc<[u8]>)>;
    static BY_KIND: Mutex<Dictionaries> = Mutex::new(BTreeMap::new());
    let mut by_kind = BY_KIND.lock().unwrap_or_else(PoisonError::into_inner);
    let (count, dictionary) = by_kind.entry(kind).or_default();
    *count += 1;
    if *count == 4_u64.pow(count.ilog(4)) {
        let longer = [&**dictionary, &sample()].concat();
        *dictionary = longer[longer.len().saturating_sub(MAX_DICTIONARY)..].into();
    }
    dictionary.clone()
}

impl CompressedJson {
    pub fn new(kind: Kind, object: &AnyObject) -> Self {
        let text = serde_json::to_vec(object).unwrap_or_default();
        // A dictionary outlives its samples, and no credential may outlive its Secret. An annotation can hold one too.
        let dictionary = dictionary(kind, || match kind {
            Kind::Secret => {
                serde_json::to_vec(&ObjectMeta { annotations: None, ..object.metadata.clone() }).unwrap_or_default()
            }
            _ => text.clone(),
        });
        // A copy, since shrinking a buffer in place would leave a hole beside each object.
        Self { bytes: compress_prepend_size_with_dict(&text, &dictionary).as_slice().into(), dictionary }
    }

    pub fn bytes(&self) -> Vec<u8> {
        decompress_size_prepended_with_dict(&self.bytes, &self.dictionary).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_like_most_takes_little_room_and_any_comes_back_whole() {
        let usual = json!(Vec::from_iter((0..500_u64).map(|it| it.pow(5) % 1_000_003)));
        let specs = [vec![json!({})], vec![usual.clone(); 8], vec![json!("x".repeat(200_000)); 8]].concat();
        let objects = Vec::from_iter(specs.into_iter().map(|spec| AnyObject { spec, ..AnyObject::default() }));
        let compressed = Vec::from_iter(objects.iter().map(|object| CompressedJson::new(Kind::Event, object)));
        for (compressed, object) in compressed.iter().zip(&objects) {
            assert!(serde_json::from_slice::<AnyObject>(&compressed.bytes()).unwrap() == *object);
        }
        assert!(compressed[8].bytes.len() < usual.to_string().len() / 10);
    }

    #[test]
    fn no_dictionary_holds_a_secrets_data() {
        let metadata = json!({"name": "shop", "annotations": {"last-applied": "hunter2"}});
        let secret = AnyObject::of(&json!({"metadata": metadata, "data": {"password": "hunter2"}}));
        // Enough for one to be sampled, whatever other tests have stored.
        (0..20_000).for_each(|_| drop(CompressedJson::new(Kind::Secret, &secret)));
        let last = CompressedJson::new(Kind::Secret, &secret);
        let dictionary = String::from_utf8_lossy(&last.dictionary);
        assert!(dictionary.contains("shop") && !dictionary.contains("hunter2"), "{dictionary}");
    }
}
