//! What the tracer needs to know about a program or a shared library.
//!
//! Files are read and not mapped: a test that truncates a mapped one would crash the tracer.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use framehop::ExplicitModuleSectionInfo;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSegment, ReadCache};

/// The name that rustdoc gives to each doctest's binary.
pub(super) const DOCTEST_NAME: &str = "rust_out";
const SECTIONS: [&str; 7] =
    [".text", ".eh_frame", ".eh_frame_hdr", ".rodata", ".debug_line", ".preinit_array", ".strtab"];

/// A 64-bit ELF file. It is held open, since rustdoc deletes a doctest before its lines are needed.
pub(super) struct Elf {
    file: File,
    sections: HashMap<&'static str, Section>,
    /// The address of its first byte, before relocation.
    pub(super) base: u64,
    is_libtest: OnceLock<bool>,
    unwind_tables: OnceLock<[Option<Arc<[u8]>>; 2]>,
}

struct Section {
    addresses: Range<u64>,
    offset: u64,
}

/// The files that have been read.
#[derive(Default)]
pub(super) struct ElfCache(Mutex<HashMap<FileKey, Option<Arc<Elf>>>>);

/// A file's device, inode and time of writing.
type FileKey = (u64, u64, i64, i64);

impl ElfCache {
    /// `None` for anything but a readable 64-bit ELF file.
    pub(super) fn get(&self, path: &Path) -> Option<Arc<Elf>> {
        // A cached doctest would keep its disk space to the end of the run.
        if path.ends_with(DOCTEST_NAME) {
            return Elf::open(path);
        }
        let metadata = path.metadata().ok()?;
        let key = (metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec());
        self.0.lock().unwrap().entry(key).or_insert_with(|| Elf::open(path)).clone()
    }
}

impl Elf {
    fn open(path: &Path) -> Option<Arc<Self>> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<NativeEndian, _>::parse(&cache).ok()?;
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (offset, size) = section.file_range()?;
            Some((name, Section { addresses: section.address()..section.address() + size, offset }))
        };
        let sections = SECTIONS.into_iter().filter_map(section).collect();
        let base = elf.segments().next().map(|first| first.address() - first.file_range().0)?;
        let (is_libtest, unwind_tables) = Default::default();
        Some(Arc::new(Self { file: cache.into_inner(), sections, base, is_libtest, unwind_tables }))
    }

    /// A path to the file that works even after it was deleted.
    pub(super) fn lasting_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    pub(super) fn has_line_tables(&self) -> bool {
        self.sections.contains_key(".debug_line")
    }

    /// Whether it holds Rust's test harness. Any other program might do anything given `--list`.
    pub(super) fn is_libtest(&self) -> bool {
        *self.is_libtest.get_or_init(|| self.holds(".rodata", ["RUST_TEST", "SHUFFLE_SEED is `"]))
    }

    /// Whether it holds a sanitizer, which traces its own process to look for leaks.
    pub(super) fn is_sanitized(&self) -> bool {
        // Each sanitizer starts from this rare section, which saves a search of the symbols.
        self.sections.contains_key(".preinit_array")
            && self.holds(".strtab", ["__sanitizer", "print_stack_trace"])
    }

    pub(super) fn unwind_info(&self) -> ExplicitModuleSectionInfo<Arc<[u8]>> {
        let read = || [".eh_frame", ".eh_frame_hdr"].map(|name| self.read(name).map(Arc::from));
        let [eh_frame, eh_frame_hdr] = self.unwind_tables.get_or_init(read).clone();
        let addresses = |name| self.sections.get(name).map(|section| section.addresses.clone());
        ExplicitModuleSectionInfo {
            base_svma: self.base,
            text_svma: addresses(".text"),
            eh_frame_svma: addresses(".eh_frame"),
            eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
            eh_frame,
            eh_frame_hdr,
            ..Default::default()
        }
    }

    /// The text comes in two parts, to be joined by `_`, or this program would hold it too.
    fn holds(&self, section: &str, parts: [&str; 2]) -> bool {
        let text = parts.join(std::hint::black_box("_"));
        self.read(section)
            .is_some_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        let Section { addresses, offset } = self.sections.get(name)?;
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        self.file.read_exact_at(&mut bytes, *offset).ok().map(|()| bytes)
    }
}
