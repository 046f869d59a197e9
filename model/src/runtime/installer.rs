//! Finds pip or uv, which know the user's mirror, proxy and certificates.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::python::{PythonEnvironment, script};

/// A command that lacks only pip's common options and the package. It may need `scratch`.
pub fn install_command(environment: &PythonEnvironment, scratch: &Path) -> Option<Command> {
    let pythons = [&environment.interpreters[..], &[PathBuf::from("python3")]].concat();
    let has_pip = |python: &&PathBuf| succeeds(pip(python).arg("--version"));
    let own_pip = pythons.iter().find(has_pip).map(|python| pip_install(python));
    own_pip.or_else(|| uv_install(environment)).or_else(|| {
        // An environment that uv has made has no pip, but its Python can put one in a new venv.
        let venv = scratch.join("venv");
        let makes_venv = |python| {
            succeeds(Command::new(python).args(["-I", "-m", "venv", "--clear"]).arg(&venv))
        };
        pythons.iter().any(makes_venv).then(|| pip_install(&venv.join("bin/python")))
    })
}

fn pip(python: &Path) -> Command {
    script(python, "import runpy; runpy.run_module('pip', run_name='__main__', alter_sys=True)")
}

fn pip_install(python: &Path) -> Command {
    let mut command = pip(python);
    command.args(["install", "--no-compile", "--no-user", "--disable-pip-version-check"]);
    // Neither is a risk with `--target`.
    command.env("PIP_REQUIRE_VIRTUALENV", "false").env("PIP_ROOT_USER_ACTION", "ignore");
    command
}

fn uv_install(environment: &PythonEnvironment) -> Option<Command> {
    let mut command = Command::new("uv");
    // Links into uv's cache would break when that is cleaned.
    command.args(["pip", "install", "--link-mode=copy"]).stdin(Stdio::null());
    if let Some(python) = environment.interpreters.iter().find(|python| python.is_file()) {
        command.arg("--python").arg(python);
    }
    succeeds(Command::new("uv").arg("--version")).then_some(command)
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
