//! Tells the kernel how requests read a generation's files, by how much of them can stay in memory.

use nextup_index::{Index, PageCache};

use super::Generation;

impl Generation {
    /// `bytes` is what the page cache can hold. Returns what that comes to.
    pub fn expect_page_cache(&self, bytes: u64) -> PageCache {
        let room = match bytes {
            _ if bytes >= self.working_set_bytes() => PageCache::Ample,
            _ if bytes >= self.indexes().map(Index::graph_bytes).sum() => PageCache::HoldsGraph,
            _ => PageCache::Scarce,
        };
        self.indexes().for_each(|index| index.expect(room));
        let is_short = room != PageCache::Ample;
        self.items.read_page_by_page(is_short);
        self.behavior.read_page_by_page(is_short);
        self.words.sketches.iter().for_each(|sketches| sketches.read_page_by_page(is_short));
        room
    }

    fn indexes(&self) -> impl Iterator<Item = &Index> {
        self.spaces.values().map(|space| &space.index).chain([&self.index])
    }
}
