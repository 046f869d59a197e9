//! The Python environment that this program was installed into, if it came from a wheel.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const STICKY_BIT: u32 = 0o1000;
/// Where to look for the interpreter of a `--user` install. The empty folder stands for `PATH`.
const INTERPRETER_FOLDERS: [&str; 3] = ["", "/usr/local/bin", "/usr/bin"];
const PRINT_RUNTIME_FOLDER: &str = "import importlib.util, os; \
    package = os.path.dirname(importlib.util.find_spec('onnxruntime').origin); \
    sys.stdout.buffer.write(os.fsencode(os.path.dirname(package)))";

/// It is empty for a program that came from cargo.
#[derive(Debug, Default, PartialEq)]
pub struct PythonEnvironment {
    /// The folders of packages that list Nextup. Under `~/.local`, each Python has its own.
    pub sites: Vec<PathBuf>,
    /// The programs that may be its interpreter, the likeliest first.
    pub interpreters: Vec<PathBuf>,
}

impl PythonEnvironment {
    pub fn current() -> Self {
        // Linux resolves the link that pipx or uv has put on the `PATH`.
        std::env::current_exe().ok().and_then(|program| Self::of(&program)).unwrap_or_default()
    }

    /// Installers put a program in `PREFIX/bin`, and packages elsewhere under the same prefix.
    fn of(program: &Path) -> Option<Self> {
        let bin = program.parent().filter(|folder| folder.ends_with("bin"))?;
        let prefix = bin.parent()?;
        // In a shared folder such as /tmp, another user could plant a library.
        if fs::metadata(prefix).ok()?.mode() & STICKY_BIT != 0 {
            return None;
        }
        let mut found = Self::default();
        for (site, python) in possible_sites(prefix).filter(|(site, _)| lists_nextup(site)) {
            found.sites.push(site);
            if bin.join(&python).is_file() {
                found.interpreters.push(bin.join(python));
            } else {
                let elsewhere = INTERPRETER_FOLDERS.map(|folder| Path::new(folder).join(&python));
                found.interpreters.extend(elsewhere);
            }
        }
        Some(found)
    }

    /// The folders that may hold ONNX Runtime's package. pip skips a dependency that Python already
    /// finds elsewhere, as in the system's packages, so the last resort is to ask Python.
    pub fn runtime_folders(&self) -> impl Iterator<Item = PathBuf> {
        let imported_from = self.interpreters.iter().filter_map(|python| {
            let output = script(python, PRINT_RUNTIME_FOLDER).output().ok()?;
            output.status.success().then(|| OsString::from_vec(output.stdout).into())
        });
        self.sites.iter().cloned().chain(imported_from)
    }
}

/// Runs `code` with `sys` imported. Unlike `python -m`, it imports nothing from the working folder.
pub fn script(python: &Path, code: &str) -> Command {
    let mut command = Command::new(python);
    command.arg("-c").arg(format!("import sys; sys.path = list(filter(None, sys.path)); {code}"));
    command.stdin(Stdio::null());
    command
}

/// Each with the name of its interpreter. The prefix itself is the site of `pip install --target`.
fn possible_sites(prefix: &Path) -> impl Iterator<Item = (PathBuf, OsString)> {
    let under = |lib: PathBuf| {
        let pythons = names_in(&lib).filter(|name| starts_with(name, "python3"));
        pythons.flat_map(move |python| {
            let folder = lib.join(&python);
            ["site-packages", "dist-packages"].map(|site| (folder.join(site), python.clone()))
        })
    };
    // In a venv, lib64 is a link to lib.
    let libs = ["lib", "lib64"].map(|lib| prefix.join(lib));
    let libs = libs.into_iter().filter(|lib| !(lib.ends_with("lib64") && lib.is_symlink()));
    libs.flat_map(under).chain([(prefix.to_owned(), "python3".into())])
}

/// By `nextup-VERSION.dist-info`. That of the client alone starts with `nextup_client-`.
fn lists_nextup(site: &Path) -> bool {
    names_in(site).any(|name| {
        starts_with(&name, "nextup-") && name.as_encoded_bytes().ends_with(b".dist-info")
    })
}

fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

fn starts_with(name: &OsStr, start: &str) -> bool {
    name.as_encoded_bytes().starts_with(start.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tempfile::TempDir;

    use super::*;

    fn prefix_with(site: &str, package: &str) -> TempDir {
        let prefix = TempDir::new().unwrap();
        let listing = prefix.path().join(site).join(format!("{package}-0.1.0.dist-info"));
        fs::create_dir_all(listing).unwrap();
        fs::create_dir(prefix.path().join("bin")).unwrap();
        prefix
    }

    fn environment(prefix: &TempDir) -> PythonEnvironment {
        PythonEnvironment::of(&prefix.path().join("bin/nextup")).unwrap_or_default()
    }

    #[test]
    fn every_layout_gives_its_site_and_its_interpreter() {
        for (site, python) in [
            ("lib/python3.12/site-packages", "python3.12"),
            ("lib64/python3.13t/site-packages", "python3.13t"),
            ("lib/python3.11/dist-packages", "python3.11"),
            ("lib/python3/dist-packages", "python3"),
            ("", "python3"),
        ] {
            let prefix = prefix_with(site, "nextup");
            fs::create_dir_all(prefix.path().join("lib/python3.9/site-packages")).unwrap();
            let found = environment(&prefix);
            assert_eq!(found.sites, [prefix.path().join(site)]);
            assert_eq!(found.interpreters[0], Path::new(python));
            assert!(found.interpreters.contains(&Path::new("/usr/bin").join(python)));
        }
    }

    #[test]
    fn a_venv_has_one_site_and_no_interpreter_but_its_own() {
        let venv = prefix_with("lib/python3.12/site-packages", "nextup");
        let python = venv.path().join("bin/python3.12");
        fs::write(&python, "").unwrap();
        symlink("lib", venv.path().join("lib64")).unwrap();
        let found = environment(&venv);
        assert_eq!((found.sites.len(), found.interpreters), (1, vec![python]));
    }

    #[test]
    fn packages_near_a_program_that_did_not_come_with_them_are_not_its_own() {
        let client = prefix_with("lib/python3.12/site-packages", "nextup_client");
        assert_eq!(environment(&client), PythonEnvironment::default());

        let shared = prefix_with("", "nextup");
        assert_eq!(PythonEnvironment::of(&shared.path().join("downloads/nextup")), None);
        fs::set_permissions(shared.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        assert_eq!(environment(&shared), PythonEnvironment::default());
    }
}
