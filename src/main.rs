//! The command line, and the wiring of a server.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

mod commands;
mod env_file;
mod environment;
mod pools;
mod serve;
mod state;
mod text_file;

// Unit tests have an allocator that counts.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An erasure-coded, S3-compatible object store.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: commands::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the store on some directories
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    Other(commands::Command),
}

fn run() -> anyhow::Result<()> {
    env_file::apply(Arguments::command)?;
    let Arguments { command, options } = Arguments::parse();
    match command {
        Command::Serve(serve) => serve.run(options.region),
        Command::Other(command) => command.run(&options),
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
