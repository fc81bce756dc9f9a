//! `churnguard top`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use clap::Args;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioExecutor;

use super::args::{ClusterArgs, LoopsFormat, namespace_name};
use super::exit::Exit;
use super::moment::Moment;
use super::terminal::{note, print, terminal_width};
use crate::k8s::Blocks;
use crate::loops::Loop;
use crate::report::{top_html, top_text};
use crate::status::{ClusterStatus, Filter, Status, read_cluster_status};
use crate::util::Time;

const REFRESH: Duration = Duration::from_secs(2);

/// Show who is looping on what, now or in the last week
///
/// It also lists held rollouts, and what dry-run mode would have done. It reads what every pod
/// publishes in its Lease, so all that it needs is to list those.
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard top
  churnguard top --watch -n shop
  churnguard top --since 12h --output html > loops.html
  churnguard top --kind Deployment --writer argocd
  churnguard top --url http://127.0.0.1:8080 --output json")]
pub struct TopCommand {
    /// Only objects in this namespace
    #[arg(short, long, value_name = "NS", value_parser = namespace_name)]
    namespace: Option<String>,
    /// All namespaces, which is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects of this kind, such as Deployment or widgets.example.com
    #[arg(long)]
    kind: Option<String>,
    /// Only loops with a writer that has this in its user or field manager; `*` matches anything
    #[arg(long)]
    writer: Option<String>,
    /// Also list the loops that have ended since then, such as 12h, 7d or 2027-01-15T02:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Refresh every two seconds
    #[arg(short, long)]
    watch: bool,
    /// The form of the output
    #[arg(short, long, default_value = "text")]
    output: LoopsFormat,
    /// Ask one pod's admin port, and not the API server
    #[arg(long, conflicts_with_all = ["ClusterArgs", "churnguard_namespace"])]
    url: Option<String>,
    /// Where churnguard runs [default: as its registration says, or else churnguard]
    #[arg(long, value_name = "NS", value_parser = namespace_name)]
    churnguard_namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl TopCommand {
    pub async fn run(self) -> anyhow::Result<Exit> {
        ensure!(
            !self.watch || self.output != LoopsFormat::Html,
            "--output html makes one page, so it does not go with --watch"
        );
        let client = match self.url {
            Some(_) => None,
            None => Some(self.cluster.connect().await?),
        };
        let clears =
            self.watch && self.output == LoopsFormat::Text && std::io::stdout().is_terminal();
        let mut is_first = true;
        loop {
            match self.view(client.as_ref()).await {
                Ok(view) => {
                    let text = self.render(view)?;
                    if !print(&format!(
                        "{}{text}",
                        if clears { "\x1b[H\x1b[2J" } else { "" }
                    ))? || !self.watch
                    {
                        return Ok(Exit::Clean);
                    }
                }
                Err(error) if is_first => return Err(error),
                Err(error) => note(&format!("error: {error:#}")),
            }
            is_first = false;
            tokio::time::sleep(REFRESH).await;
        }
    }

    fn since(&self) -> Option<Time> {
        self.since.map(|since| since.as_of(Time::now()))
    }

    fn render(&self, mut view: ClusterStatus) -> anyhow::Result<String> {
        if self.output == LoopsFormat::Json {
            let Status {
                loops,
                suspects,
                ended,
                ..
            } = &mut view.status;
            loops
                .iter_mut()
                .chain(suspects)
                .chain(ended)
                .for_each(Loop::drop_timeline);
        }
        Ok(match self.output {
            LoopsFormat::Json if self.watch => serde_json::to_string(&view)? + "\n",
            LoopsFormat::Json => serde_json::to_string_pretty(&view)? + "\n",
            LoopsFormat::Text => top_text(&view, terminal_width(), self.since(), Time::now()),
            LoopsFormat::Html => top_html(&view.status, self.since(), Time::now()),
        })
    }

    async fn view(&self, client: Option<&kube::Client>) -> anyhow::Result<ClusterStatus> {
        let mut view = match client {
            Some(client) => {
                read_cluster_status(client, self.churnguard_namespace.as_deref()).await?
            }
            None => ClusterStatus::of(vec![fetch(self.url.as_deref().unwrap_or("")).await?]),
        };
        view.explain_dry_run();
        // The pods' Leases lag a few seconds, and serve a user who may not list policies.
        if let Some(client) = client
            && let Ok(blocks) = Blocks::new(client).list().await
        {
            view.status.blocks = blocks;
        }
        let filter = Filter {
            namespace: if self.all_namespaces {
                None
            } else {
                self.namespace.clone()
            },
            since: self.since(),
            kind: self.kind.as_deref().map(str::to_lowercase),
            writer: self
                .writer
                .as_ref()
                .map(|writer| format!("*{writer}*").into()),
        };
        filter.apply(&mut view.status);
        Ok(view)
    }
}

async fn fetch(base: &str) -> anyhow::Result<Status> {
    let scheme = if base.contains("://") { "" } else { "http://" };
    let url = format!(
        "{scheme}{}/loops",
        base.trim_end_matches('/').trim_end_matches("/loops")
    );
    let read = async {
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .build_http::<Empty<bytes::Bytes>>();
        let response = client.get(url.parse()?).await?;
        ensure!(
            response.status().is_success(),
            "it answered {}",
            response.status()
        );
        let body = Limited::new(response.into_body(), 64 << 20)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    let timely = tokio::time::timeout(Duration::from_secs(10), read)
        .await
        .unwrap_or_else(|late| Err(late.into()));
    timely.with_context(|| format!("cannot read {url}, which must be churnguard's admin port"))
}
