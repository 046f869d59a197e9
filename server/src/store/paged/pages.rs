//! Numbered pages, which clones share until one of them writes.
//!
//! The pages are the leaves of a radix tree. Its tables are pages too, so it takes no memory however
//! large it gets. A write first copies each page on its path that has more than one link. So a page
//! that a clone can reach is never written, and goes back to the pool with the last such clone.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use anyhow::Result;
use bytemuck::Pod;

use super::pool::{PAGE_ALIGNMENT, Page, PagePool};
use crate::store::scratch::Scratch;

const TABLE_BITS: u32 = 7;
const TABLE_LEN: usize = 1 << TABLE_BITS;

type Table = [Option<Page>; TABLE_LEN];

pub struct Pages<T> {
    pool: Arc<PagePool>,
    root: Option<Page>,
    /// How many tables lie on the way to a leaf.
    height: u32,
    page_len: usize,
    element: PhantomData<T>,
}

// SAFETY: as with `Arc<[T]>`, the counts are atomic, and only an unshared page is written.
unsafe impl<T: Send + Sync> Send for Pages<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Pages<T> {}

impl<T: Pod> Pages<T> {
    /// Each page has `page_len` elements.
    pub fn new(scratch: &Scratch, page_len: usize) -> Self {
        const { assert!(align_of::<T>() <= PAGE_ALIGNMENT) };
        let page_bytes = page_len.strict_mul(size_of::<T>()).max(size_of::<Table>());
        let pool = Arc::new(PagePool::new(scratch, page_bytes));
        Self { pool, root: None, height: 0, page_len, element: PhantomData }
    }

    /// `None` if it has never been written.
    #[inline]
    pub fn get(&self, number: usize) -> Option<&[T]> {
        let mut page = self.root.filter(|_| self.reaches(number))?;
        for level in (0..self.height).rev() {
            // SAFETY: a page above the leaves is a table, and none that `self` reaches is written.
            page = unsafe { page.bytes.cast::<Table>().as_ref() }[place(number, level)]?;
        }
        // SAFETY: a leaf has so many elements, and stays as it is while `self` is borrowed.
        Some(unsafe { std::slice::from_raw_parts(page.bytes.cast().as_ptr(), self.page_len) })
    }

    /// A new page holds zeros. After an error, all pages read as they did.
    pub fn get_mut(&mut self, number: usize) -> Result<&mut [T]> {
        while !self.reaches(number) {
            if self.root.is_some() {
                let (above, mut table) = (self.pool.take()?, [None; TABLE_LEN]);
                table[0] = self.root.replace(above);
                // SAFETY: the page is new, and has room for a table.
                unsafe { above.bytes.cast::<Table>().write(table) };
            }
            self.height += 1;
        }
        let (pool, leaf_bytes) = (&*self.pool, self.page_len * size_of::<T>());
        // SAFETY: each link lies in `self` or in a table that only `self` reaches, and a page that
        // has been made its own has no other link.
        unsafe {
            let mut link = &mut self.root;
            for level in (0..self.height).rev() {
                let page = make_own(pool, link, level + 1, leaf_bytes)?;
                link = &mut page.bytes.cast::<Table>().as_mut()[place(number, level)];
            }
            let leaf = make_own(pool, link, 0, leaf_bytes)?;
            Ok(std::slice::from_raw_parts_mut(leaf.bytes.cast().as_ptr(), self.page_len))
        }
    }

    #[inline]
    fn reaches(&self, number: usize) -> bool {
        number.unbounded_shr(TABLE_BITS * self.height) == 0
    }
}

impl<T> Clone for Pages<T> {
    fn clone(&self) -> Self {
        self.root.into_iter().for_each(Page::link);
        Self { pool: self.pool.clone(), ..*self }
    }
}

impl<T> Drop for Pages<T> {
    fn drop(&mut self) {
        // The last clone's pages go with the files.
        if let Some(root) = self.root.filter(|_| Arc::strong_count(&self.pool) > 1) {
            // SAFETY: the root is this pool's, at that height, and the link is not used again.
            unsafe { release(&self.pool, root, self.height) }
        }
    }
}

/// Where the way to a page goes on in a table of this level. Those of level 0 link to leaves.
#[inline]
fn place(number: usize, level: u32) -> usize {
    (number >> (TABLE_BITS * level)) % TABLE_LEN
}

/// Points `link` to a page with the same contents and no other link. A leaf has height 0.
///
/// # Safety
/// `link` must be empty, or a counted link to a page of this pool and height.
unsafe fn make_own(
    pool: &PagePool,
    link: &mut Option<Page>,
    height: u32,
    leaf_bytes: usize,
) -> Result<Page> {
    if let Some(page) = link.filter(|page| !page.is_shared()) {
        return Ok(page);
    }
    let own = pool.take()?;
    // SAFETY: the new page has room for a leaf or a table. The link keeps the shared one as it is
    // until it is released.
    unsafe {
        match (*link, height) {
            (None, 0) => own.bytes.write_bytes(0, leaf_bytes),
            (None, _) => own.bytes.cast::<Table>().write([None; TABLE_LEN]),
            (Some(shared), 0) => own.bytes.copy_from_nonoverlapping(shared.bytes, leaf_bytes),
            (Some(shared), _) => {
                let table = shared.bytes.cast::<Table>().as_ref();
                table.iter().flatten().copied().for_each(Page::link);
                own.bytes.cast::<Table>().write(*table);
            }
        }
        if let Some(shared) = link.replace(own) {
            release(pool, shared, height);
        }
    }
    Ok(own)
}

/// # Safety
/// The caller gives up a counted link to a page of this pool and height.
unsafe fn release(pool: &PagePool, page: Page, height: u32) {
    if page.unlink() {
        // SAFETY: nothing else reaches the page now, and a table's links are counted.
        unsafe {
            if let Some(below) = height.checked_sub(1) {
                let table = page.bytes.cast::<Table>().as_ref();
                table.iter().flatten().for_each(|&child| release(pool, child, below));
            }
            pool.give_back(page);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::mpsc;

    use rand::prelude::*;

    use super::*;

    /// On both sides of where the tree gets higher.
    const NUMBERS: [usize; 9] = [0, 1, 127, 128, 129, 16_383, 16_384, 3_000_000, usize::MAX];

    #[test]
    fn each_clone_reads_what_it_was_given_and_its_pages_go_back_with_it() {
        let folder = tempfile::tempdir().unwrap();
        for seed in 0..20 {
            let mut rng = StdRng::seed_from_u64(seed);
            let empty = Pages::<u32>::new(&Scratch::new(folder.path(), 0), 3);
            let mut clones = vec![(empty.clone(), BTreeMap::<usize, [u32; 3]>::new())];
            for step in 0..200 {
                let at = rng.random_range(0..clones.len());
                match rng.random_range(0..6) {
                    0 => clones.push(clones[at].clone()),
                    1 if clones.len() > 1 => drop(clones.swap_remove(at)),
                    _ => {
                        let number = *NUMBERS[..1 + step / 23].choose(&mut rng).unwrap();
                        let (pages, expected) = &mut clones[at];
                        pages.get_mut(number).unwrap()[step % 3] = step as u32;
                        expected.entry(number).or_default()[step % 3] = step as u32;
                    }
                }
                for (pages, expected) in &clones {
                    let expected = NUMBERS.map(|at| expected.get(&at).map(|page| &page[..]));
                    assert_eq!(NUMBERS.map(|number| pages.get(number)), expected);
                }
            }
            drop(clones);
            assert_eq!(empty.pool.pages().0, 0);
        }
    }

    #[test]
    fn a_clone_that_is_held_through_many_writes_keeps_one_copy_of_each_page() {
        let folder = tempfile::tempdir().unwrap();
        let mut pages = Pages::<u32>::new(&Scratch::new(folder.path(), 0), 1);
        (0..10).for_each(|number| pages.get_mut(number).unwrap()[0] = 1);
        let held = pages.clone();
        for write in 0..1000 {
            let mut draft = pages.clone();
            draft.get_mut(write % 10).unwrap()[0] += 1;
            pages = draft;
        }
        assert_eq!((held.get(9), pages.get(9)), (Some(&[1][..]), Some(&[101][..])));
        assert_eq!(pages.pool.pages(), (22, 2));
    }

    #[test]
    fn other_threads_read_and_drop_clones_while_their_pages_are_used_again() {
        let folder = tempfile::tempdir().unwrap();
        let mut pages = Pages::<u32>::new(&Scratch::new(folder.path(), 0), 64);
        let empty = pages.clone();
        std::thread::scope(|scope| {
            let readers = [(); 3].map(|()| {
                let (sender, clones) = mpsc::sync_channel::<(u32, Pages<u32>)>(2);
                scope.spawn(move || {
                    for (round, clone) in clones {
                        assert!(
                            [0, 1, 500].iter().all(|&at| clone.get(at).unwrap() == [round; 64])
                        );
                    }
                });
                sender
            });
            for round in 0..2000 {
                [0, 1, 500].iter().for_each(|&at| pages.get_mut(at).unwrap().fill(round));
                readers.iter().for_each(|reader| reader.send((round, pages.clone())).unwrap());
            }
        });
        drop(pages);
        assert_eq!(empty.pool.pages().0, 0);
    }

    #[test]
    fn a_write_that_finds_no_room_changes_nothing_and_succeeds_once_a_clone_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut pages = Pages::<u8>::new(&Scratch::new(&folder.path().join("absent"), 20_000), 1);
        (0..4).for_each(|number| pages.get_mut(number).unwrap()[0] = 1);
        let held = pages.clone();
        (0..2).for_each(|number| pages.get_mut(number).unwrap()[0] = 2);
        assert!(pages.get_mut(2).is_err() && pages.get_mut(200).is_err());
        assert_eq!([0, 1, 2, 3].map(|number| pages.get(number).unwrap()[0]), [2, 2, 1, 1]);
        drop(held);
        pages.get_mut(200).unwrap();
    }
}
