use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Chunk, Place};

/// An extent, with its chunk looked up.
#[derive(Clone, Debug)]
pub struct Piece {
    pub chunk: Arc<Chunk>,
    pub place: Place,
}

/// For `#[serde(with = "Piece")]` on a list. Neighbours that share their chunk carry it once.
impl Piece {
    pub fn serialize<S: Serializer>(pieces: &[Self], serializer: S) -> Result<S::Ok, S::Error> {
        let runs = pieces.chunk_by(|a, b| Arc::ptr_eq(&a.chunk, &b.chunk));
        let runs: Vec<(_, Vec<_>)> =
            runs.map(|run| (&run[0].chunk, run.iter().map(|one| one.place).collect())).collect();
        runs.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Self>, D::Error> {
        let runs = Vec::<(Arc<Chunk>, Vec<Place>)>::deserialize(deserializer)?.into_iter();
        Ok(runs
            .flat_map(|(chunk, run)| run.into_iter().map(move |place| Self { chunk: chunk.clone(), place }))
            .collect())
    }
}
