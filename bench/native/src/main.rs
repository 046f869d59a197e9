//! The scripts in bench/ start this, and read one JSON object a line from it.

mod index;
mod load;
mod passes;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Build an index, then search it with the beam on each line of stdin
    Index(index::Options),
    /// Post bodies to a server until stdin closes
    Load(load::Options),
    /// Train the sequence model, and report each pass
    Passes(passes::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Index(options) => index::run(&options),
        Command::Load(options) => load::run(&options),
        Command::Passes(options) => passes::run(&options),
    }
}
