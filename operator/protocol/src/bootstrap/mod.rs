//! How an agent gives a new cluster its first data: by a [`restore`] from a backup, or by following a [`source`].

pub mod restore;
pub mod source;
