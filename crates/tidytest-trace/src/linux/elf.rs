//! What the tracer needs to know about a program or a shared library.
//!
//! Files are read and not mapped: a test that truncates a mapped one would crash the tracer.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use framehop::ExplicitModuleSectionInfo;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{NativeEndian, Object, ObjectSection, ObjectSegment, ReadCache};

/// The name that rustdoc gives to each doctest's binary.
pub(super) const DOCTEST_NAME: &str = "rust_out";
const SECTIONS: [&str; 6] =
    [".text", ".eh_frame", ".eh_frame_hdr", ".debug_line", ".preinit_array", ".strtab"];

/// A 64-bit ELF file. It is held open, since rustdoc deletes a doctest before its lines are needed.
pub(super) struct Elf {
    file: File,
    path: PathBuf,
    sections: HashMap<&'static str, Section>,
    /// The sections of constants. mold keeps strings apart from the rest.
    constants: Vec<Section>,
    segments: Vec<Section>,
    /// The address of its first byte, before relocation.
    pub(super) base: u64,
    is_libtest: OnceLock<bool>,
    unwind_tables: OnceLock<[Option<Arc<[u8]>>; 2]>,
}

struct Section {
    addresses: Range<u64>,
    offset: u64,
}

impl Section {
    fn new(address: u64, (offset, size): (u64, u64)) -> Self {
        Self { addresses: address..address + size, offset }
    }
}

/// The files that have been read.
#[derive(Default)]
pub(super) struct ElfCache(Mutex<HashMap<FileKey, Cached>>);

/// A file's device, inode and time of writing.
type FileKey = (u64, u64, i64, i64);

enum Cached {
    Kept(Option<Arc<Elf>>),
    /// A doctest, which would otherwise keep its disk space to the end of the run.
    WhileUsed(Weak<Elf>),
}

impl ElfCache {
    /// `None` for anything but a readable 64-bit ELF file.
    pub(super) fn get(&self, path: &Path) -> Option<Arc<Elf>> {
        let metadata = path.metadata().ok()?;
        let key = (metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec());
        let mut files = self.0.lock().unwrap();
        match files.get(&key) {
            Some(Cached::Kept(elf)) => return elf.clone(),
            Some(Cached::WhileUsed(elf)) if elf.strong_count() > 0 => {
                return elf.upgrade().or_else(|| Elf::open(path));
            }
            _ => {}
        }
        let elf = Elf::open(path);
        let doctest = elf.as_ref().filter(|_| path.ends_with(DOCTEST_NAME));
        files.insert(
            key,
            doctest.map_or_else(
                || Cached::Kept(elf.clone()),
                |elf| Cached::WhileUsed(Arc::downgrade(elf)),
            ),
        );
        elf
    }
}

impl Elf {
    fn open(path: &Path) -> Option<Arc<Self>> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<NativeEndian, _>::parse(&cache).ok()?;
        let describe = |section: ElfSection64<'_, '_, NativeEndian, _>| {
            Some(Section::new(section.address(), section.file_range()?))
        };
        let named = |name| Some((name, describe(elf.section_by_name(name)?)?));
        let sections = SECTIONS.into_iter().filter_map(named).collect();
        let constants = elf
            .sections()
            .filter(|section| section.name().is_ok_and(|name| name.starts_with(".rodata")));
        let constants = constants.filter_map(describe).collect();
        let segments: Vec<_> = elf
            .segments()
            .map(|segment| Section::new(segment.address(), segment.file_range()))
            .collect();
        Some(Arc::new(Self {
            base: segments.first().map(|first| first.addresses.start - first.offset)?,
            file: cache.into_inner(),
            path: path.to_owned(),
            sections,
            constants,
            segments,
            is_libtest: OnceLock::new(),
            unwind_tables: OnceLock::new(),
        }))
    }

    /// A path to the file that works even after it was deleted.
    ///
    /// It is the file's own while that lasts, since packed debug information is found beside it.
    pub(super) fn lasting_path(&self) -> PathBuf {
        let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
        if self.path.metadata().map(identity).ok() == self.file.metadata().map(identity).ok() {
            return self.path.clone();
        }
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// Where the file's first byte lies in a process that has its code, from `offset` on, at `start`.
    pub(super) fn load_address(&self, start: u64, offset: u64) -> Option<u64> {
        let text = self.sections.get(".text")?;
        let code = self
            .segments
            .iter()
            .find(|segment| segment.addresses.contains(&text.addresses.start))?;
        (start + code.offset + self.base).checked_sub(offset + code.addresses.start)
    }

    pub(super) fn has_line_tables(&self) -> bool {
        self.sections.contains_key(".debug_line")
    }

    /// Whether it holds Rust's test harness. The threads of any other program are no tests.
    pub(super) fn is_libtest(&self) -> bool {
        *self.is_libtest.get_or_init(|| {
            self.constants
                .iter()
                .any(|section| self.holds(section, ["RUST_TEST", "SHUFFLE_SEED is `"]))
        })
    }

    /// Whether it holds a sanitizer, which traces its own process to look for leaks.
    pub(super) fn is_sanitized(&self) -> bool {
        // Each sanitizer starts from this rare section, which saves a search of the symbols.
        self.sections.contains_key(".preinit_array")
            && self
                .sections
                .get(".strtab")
                .is_some_and(|names| self.holds(names, ["__sanitizer", "print_stack_trace"]))
    }

    pub(super) fn unwind_info(&self) -> ExplicitModuleSectionInfo<Arc<[u8]>> {
        let read = || {
            [".eh_frame", ".eh_frame_hdr"]
                .map(|name| self.read(self.sections.get(name)?).map(Arc::from))
        };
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
    fn holds(&self, section: &Section, parts: [&str; 2]) -> bool {
        let text = parts.join(std::hint::black_box("_"));
        self.read(section)
            .is_some_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
    }

    fn read(&self, Section { addresses, offset }: &Section) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        self.file.read_exact_at(&mut bytes, *offset).ok().map(|()| bytes)
    }
}
