use std::path::Path;

use shardio::Reader;

use crate::{Error, ForCalls, Line, Shard};

/// Whether `path` is named like a shard.
pub fn is_shard(path: impl AsRef<Path>) -> bool {
    shardio::is_shard::<Line>(path)
}

/// Every line under `dir`. It takes schema 2 only.
pub fn read(dir: impl AsRef<Path>) -> Result<Vec<Line>, Error> {
    Reader::new().merged(dir)
}

/// Like [`read`], but apart by shard, which ties a line to its process's run line.
pub fn read_by_shard(dir: impl AsRef<Path>) -> Result<Vec<Shard<Line>>, Error> {
    Reader::new().by_shard(dir)
}

/// Every line under `dir` of schema 1 or 2, but for the session lines of schema 1.
pub fn read_for_calls(dir: impl AsRef<Path>) -> Result<Vec<Line>, Error> {
    Ok(read_for_calls_by_shard(dir)?.into_iter().flat_map(|shard| shard.records).collect())
}

/// Like [`read_for_calls`], but apart by shard.
pub fn read_for_calls_by_shard(dir: impl AsRef<Path>) -> Result<Vec<Shard<Line>>, Error> {
    let kept = |Shard { path, records, torn_line }: Shard<ForCalls>| Shard {
        path,
        records: records.into_iter().filter_map(|record| record.0).collect(),
        torn_line,
    };
    Ok(Reader::new().by_shard(dir)?.into_iter().map(kept).collect())
}
