//! The command line, and the wiring of a server.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

mod commands;
mod environment;
mod pools;
mod serve;
mod state;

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
    Serve(serve::Serve),
    #[command(flatten)]
    Other(commands::Command),
}

fn main() -> ExitCode {
    let Arguments { command, options } = Arguments::parse();
    let outcome = match command {
        Command::Serve(serve) => serve.run(options.region),
        Command::Other(command) => command.run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
