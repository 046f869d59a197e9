//! Lets settings come from the environment and from the `--config` file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::Command;

use super::settings::HEADING;

const SECRETS: [&str; 3] = ["admin_key", "api_key", "database_url"];

fn is_setting(argument: &clap::Arg) -> bool {
    argument.get_help_heading() == Some(HEADING)
}

/// Lets every setting follow any command, and come from the environment.
pub fn with_environment(command: Command) -> Command {
    command.mut_args(|argument| {
        let variable = format!("NEXTUP_{}", argument.get_id().as_str().to_uppercase());
        if is_setting(&argument) {
            argument.global(true).env(variable).hide_env(true)
        } else {
            argument
        }
    })
}

/// Makes the file's values the defaults, so that they pass through the flags' own parsers.
pub fn with_file(mut command: Command, path: &Path) -> Result<Command> {
    let text = fs_err::read_to_string(path).context("cannot read --config")?;
    // The error's own display quotes the line, which may hold a key.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error.span().map_or(1, |span| text[..span.start].split('\n').count());
        anyhow::anyhow!("{}: line {line}: {}", path.display(), error.message())
    })?;
    for (key, value) in table {
        let id = key.replace('-', "_");
        let known = command
            .get_arguments()
            .filter(|argument| is_setting(argument) && argument.get_id() != "config");
        let known: Vec<_> = known.map(|argument| argument.get_id().to_string()).collect();
        if !known.contains(&id) {
            bail!("{}: unknown key {key}; the keys are {}", path.display(), known.join(", "));
        }
        let plain =
            |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let value = match &value {
            toml::Value::Array(list) => Vec::from_iter(list.iter().map(plain)).join(","),
            toml::Value::Table(table) if id == "event_weights" => {
                Vec::from_iter(table.iter().map(|(kind, weight)| format!("{kind}={weight}")))
                    .join(",")
            }
            other => plain(other),
        };
        command = command.mut_arg(&id, |argument| {
            argument.default_value(value).hide_default_value(SECRETS.contains(&&*id))
        });
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;
    use crate::cli::settings::Settings;

    fn read(content: &str) -> Result<Settings> {
        let file = tempfile::NamedTempFile::new()?;
        fs_err::write(file.path(), content)?;
        let command = with_file(Settings::augment_args(Command::new("nextup")), file.path())?;
        Ok(Settings::from_arg_matches(&command.try_get_matches_from(["nextup"])?)?)
    }

    #[test]
    fn lists_and_tables_are_read_as_their_flags_are() {
        let settings = read("text-fields = ['title', 'price']\n[event_weights]\nview = 1\nbuy = 5");
        let settings = settings.unwrap();
        assert_eq!(settings.choice().text_fields.unwrap().0, ["title", "price"]);
        assert_eq!(settings.event_choice().weights, Some("view=1,buy=5".parse().unwrap()));
    }

    #[test]
    fn a_bad_file_is_refused_without_repeating_a_secret() {
        for (content, cause) in
            [("memory = 1", "unknown key memory"), ("\napi_key = hush", "line 2")]
        {
            let message = format!("{:#}", read(content).err().unwrap());
            assert!(message.contains(cause) && !message.contains("hush"), "{message}");
        }
    }
}
