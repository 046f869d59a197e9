//! Opens a picture's file, if it lies under `--image-root`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// The same for a file that is missing and for one outside, so that it tells nothing of other folders.
const NO_SUCH_FILE: &str = "there is no such file under --image-root";

/// A path that starts with a slash is read from the root too, as a site's own links are.
pub fn open_under(root: &Path, path: &str) -> Result<File, String> {
    let real_root =
        root.canonicalize().map_err(|error| format!("cannot read --image-root: {error}"))?;
    let within =
        Path::new(path).strip_prefix(root).unwrap_or(path.trim_start_matches('/').as_ref());
    let real = real_root.join(within).canonicalize().ok();
    let real = real.filter(|real| real.starts_with(&real_root)).ok_or(NO_SUCH_FILE)?;
    let open = || {
        // Opening a named pipe would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = File::from(rustix::fs::open(&real, flags, Mode::empty())?);
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file")),
        }
    };
    open().map_err(|error| format!("cannot read it: {error}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_path_or_link_leads_out_of_the_root() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir_all(at("root/shoes")).unwrap();
        for name in ["root/shoes/a.jpg", "root-2.jpg"] {
            std::fs::write(at(name), "").unwrap();
        }
        for (target, link) in [
            ("root", "site"),
            ("root/shoes/a.jpg", "root/in.jpg"),
            ("root-2.jpg", "root/out.jpg"),
            ("", "root/up"),
        ] {
            symlink(at(target), at(link)).unwrap();
        }
        let [inside, outside] =
            ["site/shoes/a.jpg", "root-2.jpg"].map(|name| at(name).display().to_string());
        let refusal = |path: &str| open_under(&at("site"), path).err();

        for path in ["shoes/a.jpg", "/shoes/a.jpg", "shoes/../in.jpg", &inside] {
            assert_eq!(refusal(path), None, "{path}");
        }
        for path in ["b.jpg", "../root-2.jpg", "out.jpg", "up/root-2.jpg", "a\0", &outside] {
            assert_eq!(refusal(path).unwrap(), NO_SUCH_FILE, "{path}");
        }
        rustix::fs::mkfifoat(rustix::fs::CWD, at("root/pipe"), Mode::RWXU).unwrap();
        for path in ["shoes", "pipe"] {
            assert!(refusal(path).unwrap().contains("not a plain file"));
        }
    }
}
