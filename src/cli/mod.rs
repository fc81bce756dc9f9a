//! The command line: one file per command.

mod check;
mod release;
mod scan;
mod serve;
mod top;
mod uninstall;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::audit::{Format, Report};
use crate::config::Config;
use crate::util::text::printable;

const FOUND_ERRORS: u8 = 1;
const COULD_NOT_WORK: u8 = 2;

/// A circuit breaker for Kubernetes reconcile loops
#[derive(Parser)]
#[command(
    name = "churnguard",
    version,
    args_override_self = true,
    after_help = "Examples:
  churnguard check manifests/        Check manifests, with no cluster
  churnguard scan                    Check what a cluster already holds
  churnguard top --watch             See who is looping on what

Exit codes: 0 clean or warnings only, 1 errors found, 2 could not do the job."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    Check(check::Check),
    Scan(scan::Scan),
    Top(top::Top),
    Release(release::Release),
    Uninstall(uninstall::Uninstall),
    /// Print a script that completes commands and flags
    #[command(
        alias = "completion",
        after_help = "Examples:
  source <(churnguard completions bash)
  churnguard completions fish > ~/.config/fish/completions/churnguard.fish"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Finds the cluster as kubectl does.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterArgs {
    /// The kubeconfig [default: $KUBECONFIG, then ~/.kube/config, then the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    async fn connect(&self) -> anyhow::Result<kube::Client> {
        crate::cluster::client::as_kubectl(self.kubeconfig.as_deref(), self.context.clone()).await
    }
}

/// What `check` and `scan` share.
#[derive(Args)]
struct ReportArgs {
    /// The config file [default: the built-in defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The form of the output
    #[arg(short, long, default_value = "text")]
    output: Format,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
}

impl ReportArgs {
    /// The config, and its file's name.
    fn config(&self) -> anyhow::Result<(Config, String)> {
        Ok((
            Config::load(self.config.as_deref())?,
            self.config.as_ref().map(|file| file.display().to_string()).unwrap_or_default(),
        ))
    }

    fn finish(&self, report: &Report) -> anyhow::Result<u8> {
        let is_coloured =
            std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(&report.render(self.output, is_coloured))?;
        Ok(match (report.is_incomplete(), report.fails(self.strict)) {
            (true, _) => COULD_NOT_WORK,
            (false, true) => FOUND_ERRORS,
            (false, false) => 0,
        })
    }
}

/// Runs the program with the process's arguments, and returns its exit code.
pub fn run() -> ExitCode {
    run_with(crate::server::webhook::router)
}

/// The benchmark puts its baseline handler in place of the webhook's.
pub fn run_with(router: impl FnOnce(crate::admission::Admission) -> axum::Router) -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(serve) => serve.run(router),
        Command::Check(check) => check.run(),
        Command::Scan(scan) => block_on(scan.run()),
        Command::Top(top) => block_on(top.run()),
        Command::Release(release) => block_on(release.run()),
        Command::Uninstall(uninstall) => block_on(uninstall.run()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "churnguard", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|_| 0)
        }
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        COULD_NOT_WORK
    }))
}

fn block_on(command: impl Future<Output = anyhow::Result<u8>>) -> anyhow::Result<u8> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Returns whether anyone is still reading. A closed pipe is no error, as with `| head`.
fn print(text: &str) -> anyhow::Result<bool> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(false),
        other => Ok(other.map(|()| true)?),
    }
}

/// One line on standard error.
fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line, 2000));
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    let is_valid =
        (1..=63).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if is_valid { Ok(text.to_owned()) } else { Err("a namespace has up to 63 lower-case letters, digits and dashes") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            assert!(
                command.get_after_help().is_some_and(|help| help.to_string().contains("Examples:")),
                "{}",
                command.get_name()
            );
        }
    }
}
