//! `churnguard watch`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use clap::Args;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::args::{ClusterArgs, LoopsFormat, namespace_name};
use super::exit::Exit;
use super::interrupt::Interrupt;
use super::live_screen::{Input, LiveScreen};
use super::terminal::{note, print, terminal_width};
use super::write_lines::write_lines;
use crate::cluster::autoscalers_in;
use crate::config::{Config, load_config};
use crate::guards::vpa::advice_on_evictions;
use crate::k8s::Workloads;
use crate::k8s::{ApiError, Discovery, StandingBlocks};
use crate::loops::watch::{ClusterWatch, Listeners, ObjectWrite, Scope, Target};
use crate::loops::{Detector, Loop, SharedDetector};
use crate::loops::{NotWatched, rank_by_bytes};
use crate::model::ClusterName;
use crate::report::{WatchReport, news_of};
use crate::telemetry::Liveness;
use crate::util::{BoundedMap, Span, Time, count, digest};

const REFRESH: Duration = Duration::from_millis(500);
const BETWEEN_LOOKUPS: Duration = Duration::from_secs(1);
const SLOW_START: Span = Span::secs(10);
/// Ctrl-C must not wait for a slow API server.
const LAST_READING: Duration = Duration::from_secs(2);

/// Name the loops, the load and the Deployments behind them, with nothing installed; reads only
///
/// It watches every resource: only its metadata at first, and whole objects once a controller
/// updates one. It reads /metrics, and samples the requests in flight. With an object named, it also prints each write to it.
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard watch
  churnguard watch -n shop --for 30s --output json
  churnguard watch deploy/web -n shop --show-values

Exit codes: 0 no loop, 1 loops, 2 could not look.")]
pub struct WatchCommand {
    /// Only these resources or objects [default: every resource]
    #[arg(value_name = "TYPE[/NAME]")]
    targets: Vec<Target>,
    /// Only this namespace [default: all]
    #[arg(short, long, value_name = "NS", value_parser = namespace_name)]
    namespace: Option<String>,
    /// All namespaces, which is the default
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Stop after this long, such as 30s or 5m [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<Span>,
    /// The form of the result
    #[arg(short, long, default_value = "text")]
    output: LoopsFormat,
    /// With an object named, print old and new values too; never a Secret's
    #[arg(long)]
    show_values: bool,
    /// A config file, for its `loops` and `watch.exclude` [default: the built-in defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// What one run has found so far.
struct Run {
    client: kube::Client,
    watch: ClusterWatch,
    /// Nobody reads the writes any more, as after `| head`.
    output_closed: CancellationToken,
    config: Arc<Config>,
    detector: SharedDetector,
    cluster: ClusterName,
    workloads: Workloads,
    /// By their ids, the loops whose VPAs have been looked up.
    advised: Mutex<BoundedMap<Time, 1_000>>,
    blocks: StandingBlocks,
}

impl WatchCommand {
    pub async fn run(self) -> anyhow::Result<Exit> {
        ensure!(
            self.names_an_object() || !self.show_values,
            "--show-values needs an object, such as deploy/web"
        );
        let mut interrupt = Interrupt::listen()?;
        let started = interrupt.or(self.start()).await;
        let run = started.context("interrupted before the API server answered")??;
        let time_is_up = async {
            match self.duration {
                Some(duration) => tokio::time::sleep(duration.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = run.watch.run() => {}
            () = run.watch.follow_metrics() => {}
            () = run.watch.sample_requests() => {}
            () = run.follow_workloads() => {}
            () = run.blocks.follow(&run.client) => {}
            outcome = self.show_progress(&run) => outcome?,
            () = time_is_up => {}
            () = run.output_closed.cancelled() => {}
            () = interrupt.comes() => {}
        }
        self.finish(&run).await
    }

    fn names_an_object(&self) -> bool {
        self.targets.iter().any(|target| target.name.is_some())
    }

    async fn start(&self) -> anyhow::Result<Run> {
        let config = load_config(self.config.as_deref())?;
        let (client, cluster) = self.cluster.connect_and_name().await?;
        match Discovery::new(client.clone()).group_names().await {
            // The watches go on trying.
            Ok(_) | Err(ApiError::Busy) => {}
            Err(error) => return Err(error).context("cannot read which kinds the cluster serves"),
        }
        let namespace = match &self.namespace {
            Some(namespace) if !self.all_namespaces => namespace.clone(),
            _ => String::new(),
        };
        let scope = Scope {
            only_kinds: None,
            measures: true,
            sees_all_whole: false,
            namespace,
            fallback_namespace: Some(client.default_namespace().to_owned()),
            targets: self.targets.clone(),
            exclude: config.watch.exclude.clone(),
        };
        let output_closed = CancellationToken::new();
        let closed = output_closed.clone();
        let output = self.output;
        let show_values = self.show_values;
        let show = move |write: &ObjectWrite| {
            if !write.is_asked_for {
                return;
            }
            for line in write_lines(write, show_values) {
                match output {
                    LoopsFormat::Text if matches!(print(&format!("{line}\n")), Ok(true)) => {}
                    LoopsFormat::Text => closed.cancel(),
                    // Standard output is for the one document.
                    LoopsFormat::Json | LoopsFormat::Html => note(&line),
                }
            }
        };
        let config = Arc::new(config);
        let live_config = tokio::sync::watch::channel(config.clone()).1;
        let detector = Arc::new(Mutex::new(Detector::for_watch()));
        let listeners = Listeners {
            show: Box::new(show),
            ..Listeners::only(detector.clone())
        };
        Ok(Run {
            watch: ClusterWatch::new(
                client.clone(),
                scope,
                live_config,
                Liveness::default(),
                listeners,
            ),
            workloads: Workloads::new(&client),
            advised: Mutex::default(),
            client,
            cluster,
            output_closed,
            config,
            detector,
            blocks: StandingBlocks::default(),
        })
    }

    /// Returns only if going on is of no use, or the person has had enough.
    async fn show_progress(&self, run: &Run) -> anyhow::Result<()> {
        let is_live = self.output == LoopsFormat::Text && !self.names_an_object();
        let mut screen = if is_live { LiveScreen::open() } else { None };
        let mut has_greeted = screen.is_some();
        let mut told = BoundedMap::default();
        loop {
            if run.watch.knows_every_kind() {
                run.ensure_targets_are_served()?;
            }
            if run.watch.is_hopeless() {
                return Ok(());
            }
            let now = Time::now();
            let report = run.report(now);
            if !has_greeted && (run.watch.has_started() || now - report.watching.since > SLOW_START)
            {
                has_greeted = true;
                let until = self
                    .duration
                    .map_or("until Ctrl-C".to_owned(), |span| format!("for {span}"));
                note(&format!(
                    "Watching {} {until}.",
                    count(report.watching.resources, "resource")
                ));
            }
            let Some(screen) = &mut screen else {
                tell_of_new_loops(&report.loops, &mut told, now);
                tokio::time::sleep(REFRESH).await;
                continue;
            };
            let text = |width| report.to_text(width, now);
            if screen.show(text, "prints the result", REFRESH).await? == Input::Quit {
                return Ok(());
            }
        }
    }

    async fn finish(&self, run: &Run) -> anyhow::Result<Exit> {
        let now = Time::now();
        let _ = tokio::time::timeout(LAST_READING, run.watch.read_metrics_a_last_time()).await;
        run.look_up_workloads(now).await;
        let mut report = run.report(now);
        match self.output {
            LoopsFormat::Json => {
                let all = report.loops.iter_mut().chain(&mut report.suspects);
                all.for_each(Loop::drop_timeline);
                print(&(serde_json::to_string_pretty(&report)? + "\n"))?
            }
            LoopsFormat::Html => print(&report.to_html(now))?,
            LoopsFormat::Text if self.names_an_object() => {
                print(&format!("\n{}", report.to_text(terminal_width(), now)))?
            }
            LoopsFormat::Text => print(&report.to_text(terminal_width(), now))?,
        };
        if !report.loops.is_empty() {
            return Ok(Exit::FoundErrors);
        }
        // What was asked for by name is all that counts.
        run.ensure_targets_are_served()?;
        if let Some(missed) = run.watch.missed_target() {
            bail!("cannot watch {}: {}", missed.resource, missed.cause);
        }
        ensure!(
            report.watching.resources > 0,
            "nothing could be watched; with rights in one namespace only, pass -n"
        );
        Ok(Exit::Clean)
    }
}

impl Run {
    fn ensure_targets_are_served(&self) -> anyhow::Result<()> {
        let Some(Target { type_name, .. }) = self.watch.unknown_target() else {
            return Ok(());
        };
        ensure!(
            self.watch.knows_every_kind(),
            "found no resource `{type_name}`, though some API groups did not answer"
        );
        bail!(
            "the cluster serves no resource `{type_name}` that can be watched; `kubectl api-resources` lists them"
        )
    }

    /// Never returns.
    async fn follow_workloads(&self) {
        loop {
            tokio::time::sleep(BETWEEN_LOOKUPS).await;
            self.look_up_workloads(Time::now()).await;
        }
    }

    async fn look_up_workloads(&self, now: Time) {
        let mut report = self.report(now);
        let mut all = Vec::new();
        report.set_workloads(|users| {
            all.extend_from_slice(users);
            Vec::new()
        });
        self.workloads.look_up(all).await;
        let _ = tokio::time::timeout(LAST_READING, self.look_up_vpas()).await;
    }

    /// Once for each loop that a VPA may be behind.
    async fn look_up_vpas(&self) {
        let loops = self.detector.lock().ledger.loops_with_evicted_pods();
        let discovery = Discovery::new(self.client.clone());
        for found in loops
            .iter()
            .filter(|found| self.advised.lock().get(found.id).is_none())
        {
            let listed = autoscalers_in(&found.object.namespace, &discovery, &self.config).await;
            let advice = advice_on_evictions(found, listed.iter().flatten(), &self.config.vpa);
            self.detector.lock().ledger.advise(found.id, advice);
            self.advised.lock().entry(found.id, |at| *at, Time::now);
        }
    }

    /// It also has users sampled for whatever in it lacks one.
    fn report(&self, now: Time) -> WatchReport {
        let mut blocks = self.blocks.all();
        let mut detector = self.detector.lock();
        let ledger = &mut detector.ledger;
        blocks.iter().for_each(|block| ledger.note_block(block));
        ledger.keep_up(&self.config, now);
        let mut loops = [&ledger.loops(), ledger.ended()].concat();
        let suspects = [&ledger.suspects(), ledger.former_suspects()].concat();
        drop(detector);
        rank_by_bytes(&mut loops);

        let measured = self.watch.measured(&loops, now);
        self.watch.ask_for_users(&loops, Some(&measured), now);
        let mut not_watched = self.watch.not_watched();
        not_watched.extend(self.watch.outages());
        not_watched.extend(self.workloads.failure().map(NotWatched::pods_of_users));
        let watching = self.watch.watching();
        if !watching.namespace.is_empty() {
            blocks.retain(|block| [&watching.namespace, ""].contains(&&*block.object.namespace));
        }
        let mut report = WatchReport {
            cluster: self.cluster.clone(),
            loops,
            suspects,
            blocks,
            load: measured.load,
            busiest: measured.busiest,
            not_watched,
            unstored: measured.unstored,
            watching,
        };
        report.set_workloads(|users| self.workloads.of(users));
        report
    }
}

/// Where there is no live view, each loop gets a line on standard error when it is found.
fn tell_of_new_loops(loops: &[Loop], told: &mut BoundedMap<Time, 4_000>, now: Time) {
    for found in loops.iter().filter(|found| found.until().is_none()) {
        let key = digest((found.id, found.is_many()));
        let is_new = told.get(key).is_none();
        *told.entry(key, |last| *last, || now) = now;
        if is_new {
            note(&news_of(found));
        }
    }
}
