//! `churnguard top`.

use std::fmt::Write as _;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioExecutor;
use serde::Serialize;

use super::{ClusterArgs, note, print};
use crate::cluster::peers;
use crate::loops::{Pattern, Status};
use crate::util::Time;
use crate::util::text::{count, table};

const REFRESH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Output {
    Text,
    Json,
}

/// Show who is looping on what, right now
///
/// It also lists held rollouts, and what dry-run mode would have done. It reads what every replica
/// publishes in its Lease, so all that it needs is to list those.
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard top
  churnguard top --watch -n shop
  churnguard top --url http://127.0.0.1:8080 --output json")]
pub struct Top {
    /// Only objects in this namespace
    #[arg(short, long, value_name = "NS", value_parser = super::namespace_name)]
    namespace: Option<String>,
    /// Refresh every two seconds
    #[arg(short, long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, default_value = "text")]
    output: Output,
    /// Ask one replica's admin port, and not the API server
    #[arg(long, conflicts_with_all = ["kubeconfig", "context", "churnguard_namespace"])]
    url: Option<String>,
    /// Where churnguard runs [default: wherever it is found]
    #[arg(long, value_name = "NS", value_parser = super::namespace_name)]
    churnguard_namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
struct View {
    replicas: usize,
    #[serde(flatten)]
    status: Status,
}

impl Top {
    pub async fn run(self) -> anyhow::Result<u8> {
        let client = match self.url {
            Some(_) => None,
            None => Some(self.cluster.connect().await?),
        };
        let clears = self.watch && self.output == Output::Text && std::io::stdout().is_terminal();
        let mut is_first = true;
        loop {
            match self.view(client.as_ref()).await {
                Ok(view) => {
                    let text = match self.output {
                        Output::Json if self.watch => serde_json::to_string(&view)? + "\n",
                        Output::Json => serde_json::to_string_pretty(&view)? + "\n",
                        Output::Text => render(&view, Time::now()),
                    };
                    if !print(&format!("{}{text}", if clears { "\x1b[H\x1b[2J" } else { "" }))? || !self.watch {
                        return Ok(0);
                    }
                }
                Err(error) if is_first => return Err(error),
                Err(error) => note(&format!("error: {error:#}")),
            }
            is_first = false;
            tokio::time::sleep(REFRESH).await;
        }
    }

    async fn view(&self, client: Option<&kube::Client>) -> anyhow::Result<View> {
        let statuses = match (client, &self.url) {
            (Some(client), _) => peers::statuses(client, self.churnguard_namespace.as_deref())
                .await
                .context("cannot list churnguard's Leases")?,
            (None, url) => vec![fetch(url.as_deref().unwrap_or_default()).await?],
        };
        ensure!(
            !statuses.is_empty(),
            "no churnguard replica has renewed its Lease in the last 15 s; is it running in this cluster?"
        );
        let mut view = View { replicas: statuses.len(), status: Status::default() };
        statuses.into_iter().for_each(|status| view.status.merge(status));
        if let Some(namespace) = &self.namespace {
            view.status.keep_namespace(namespace);
        }
        Ok(view)
    }
}

async fn fetch(base: &str) -> anyhow::Result<Status> {
    let scheme = if base.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}/loops", base.trim_end_matches('/').trim_end_matches("/loops"));
    let read = async {
        let client =
            hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http::<Empty<bytes::Bytes>>();
        let response = client.get(url.parse()?).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = Limited::new(response.into_body(), 64 << 20).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    let timely = tokio::time::timeout(Duration::from_secs(10), read).await.unwrap_or_else(|late| Err(late.into()));
    timely.with_context(|| format!("cannot read {url}, which must be churnguard's admin port"))
}

fn render(View { replicas, status }: &View, now: Time) -> String {
    let ago = |time: Time| (now - time).rounded().to_string();
    let joined = |items: &[String], none: &str| {
        if items.is_empty() { none.to_owned() } else { items.join(", ") }
    };
    let mut out = String::new();
    if status.loops.is_empty() {
        out.push_str("No loops.\n");
    } else {
        let rows = status.loops.iter().map(|found| {
            let (rate, pattern) = (format!("{:.1}/min", found.writes_per_minute), found.pattern.name().to_owned());
            [
                found.subject.describe(),
                pattern,
                joined(&found.fields, "-"),
                joined(&found.writers, "-"),
                rate,
                ago(found.since),
                joined(&found.actions, "report"),
            ]
        });
        out += &table(["OBJECT", "PATTERN", "FIELD", "WRITERS", "RATE", "AGE", "ACTION"], rows);
        out.push('\n');
        for pattern in
            Pattern::ALL.into_iter().filter(|pattern| status.loops.iter().any(|found| found.pattern == *pattern))
        {
            let _ = writeln!(out, "Likely fix for a {}: {}", pattern.name(), pattern.likely_fix());
        }
    }
    if !status.held.is_empty() {
        let due = |due: Time| {
            if due > now { format!("in {}", (due - now).rounded()) } else { "in its turn".to_owned() }
        };
        let rows = status
            .held
            .iter()
            .map(|held| [held.subject.describe(), joined(&held.triggers, "-"), ago(held.since), due(held.due)]);
        out = out
            + "\nHeld rollouts (`churnguard release` applies them now):\n"
            + &table(["OBJECT", "TRIGGER", "HELD FOR", "LANDS"], rows);
    }
    if !status.dry_run.is_empty() {
        let mut entries: Vec<_> = status.dry_run.iter().collect();
        entries.sort_by_key(|entry| (&entry.rule, std::cmp::Reverse(entry.count)));
        let rows = entries.iter().map(|entry| {
            let latest = format!("{}, {} ago", entry.subject.describe(), ago(entry.last));
            [entry.rule.clone(), entry.action.clone(), entry.subject.namespace.clone(), entry.count.to_string(), latest]
        });
        out = out
            + "\nDry-run mode would have done:\n"
            + &table(["RULE", "ACTION", "NAMESPACE", "COUNT", "LATEST"], rows);
    }
    let cut = if status.truncated { "; long lists were cut, and the metrics have the full counts" } else { "" };
    format!("{out}\nFrom {}{cut}.\n", count(*replicas, "replica"))
}
