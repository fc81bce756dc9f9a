//! `churnguard block`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use clap::Args;

use super::args::{ClusterArgs, namespace_name};
use super::exit::Exit;
use super::interrupt::Interrupt;
use super::kept_side::KeptSide;
use super::named_object::NamedObject;
use super::terminal::{ask, note, print};
use crate::block::{
    Aftermath, LoopFields, Observed, Observer, Policy, Refusal, sides_of, store_kept_values,
};
use crate::config::{Config, load_config};
use crate::k8s::{ApiError, Blocks, Collection, is_allowed, own_user};
use crate::model::{Pattern, why_never_blocked};
use crate::report::{as_invoked, news_of};
use crate::util::{Span, Time, printable};

/// End one loop now, with nothing installed
///
/// It watches the object until it has seen the loop, says what it will refuse, and asks. Then it
/// creates a ValidatingAdmissionPolicy that refuses the loop's own writes, and checks that the loop
/// has ended.
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard block widgets/db -n shop --keep argocd-controller
  churnguard block 'jobs/backup-*' -n shop --yes
  churnguard block deploy/web -n shop --keep-value 3 --dry-run > block.yaml

Exit codes: 0 the loop has ended, 1 it is blocked and goes on, 2 nothing was blocked.")]
pub struct BlockCommand {
    /// The looping object; for a flood, its prefix and `*`, or its owner
    #[arg(value_name = "TYPE/NAME")]
    object: NamedObject,
    /// The object's namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NS", value_parser = namespace_name)]
    namespace: Option<String>,
    #[command(flatten)]
    kept: KeptSide,
    /// Do not ask before blocking
    #[arg(short, long)]
    yes: bool,
    /// Print the policy and its binding as YAML, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait this long for the loop to show [default: 20s, or 150s once a change is undone]
    #[arg(long = "for", value_name = "DURATION")]
    longest_wait: Option<Span>,
    /// A config file, for its `loops` [default: the built-in defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

struct Plan {
    blocks: Blocks,
    observed: Observed,
    refusal: Refusal,
    policy: Policy,
}

impl BlockCommand {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let mut interrupt = Interrupt::listen()?;
        let planned = interrupt.or(self.plan()).await;
        let plan = (planned.unwrap_or_else(|| Err(anyhow!("interrupted"))))
            .context("nothing was blocked")?;
        if self.dry_run {
            print(&plan.policy.to_yaml()?)?;
            return Ok(Exit::Clean);
        }
        // Not cut short by Ctrl-C, or nobody would know what there is to remove.
        match plan
            .blocks
            .create(&plan.policy.policy, &plan.policy.binding)
            .await
        {
            Ok(()) => {}
            Err(ApiError::Conflict) => bail!(
                "this very block stands already, and has not ended the loop. To remove it: {}",
                plan.undo_command()
            ),
            Err(error) => {
                return Err(plan
                    .take_back(&format!("cannot create the policy: {error}"))
                    .await);
            }
        }
        note(&format!(
            "Created {}. Watching whether the loop ends.",
            plan.policy.block.policy
        ));
        let Some(checked) = interrupt.or(plan.check()).await else {
            return Err(plan.take_back("interrupted").await);
        };
        let exit = checked.unwrap_or_else(|error| {
            note(&format!("error: the block stands, but {error:#}"));
            Exit::FoundErrors
        });
        say(&format!("To undo it: {}", plan.undo_command()))?;
        Ok(exit)
    }

    async fn plan(&self) -> anyhow::Result<Plan> {
        let config = Arc::new(load_config(self.config.as_deref())?);
        let client = self.cluster.connect().await?;
        let collection = self.object.collection(&client).await?;
        ensure_may_be_blocked(&collection)?;
        let blocks = Blocks::new(&client);
        if !self.dry_run {
            ensure_rights(&blocks).await?;
        }
        let user = own_user(&client)
            .await
            .context("cannot learn who you are")?;

        let namespace = self
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        let observer = Observer {
            namespace: if collection.is_namespaced {
                namespace
            } else {
                ""
            },
            collection,
            name: &self.object.name,
            config: config.clone(),
            longest_wait: self.longest_wait,
        };
        note(&format!(
            "Watching {} until its loop shows.",
            observer.describe()
        ));
        let observed = observer.find_loop().await?;
        note(&news_of(&observed.found));
        ensure_may_be_blocked(&observed.collection)?;

        let refusal = self.refusal(&observed, &config).await?;
        let policy = Policy::new(&observed, &refusal, &user, Time::now())?;
        for line in refusal.in_words(&observed.found) {
            note(&line);
        }
        if refusal.holds_values() {
            note(
                "The contested values enter a cluster-scoped policy, where anyone who may read policies sees them.",
            );
        }
        if !self.yes && !self.dry_run {
            let answer = ask("Block it? [y/N]")
                .await
                .context("nobody answered; pass --yes")?;
            ensure!(
                ["y", "yes"].contains(&answer.to_lowercase().as_str()),
                "the answer was no"
            );
        }
        Ok(Plan {
            blocks,
            observed,
            refusal,
            policy,
        })
    }

    async fn refusal(&self, observed: &Observed, config: &Config) -> anyhow::Result<Refusal> {
        let found = &observed.found;
        match found.pattern {
            Pattern::Flood => return Ok(Refusal::of_flood(found)),
            Pattern::Recreate => return Ok(Refusal::Recreates),
            _ => {}
        }
        let fields = LoopFields::of(found, &observed.recording, config);
        ensure!(
            !fields.fields.is_empty(),
            "its writes change no field that a policy could name"
        );
        // Before a side is chosen, since that shows the values.
        ensure!(
            observed.collection.name() != "secrets" || fields.contested().next().is_none(),
            "the fight is over a Secret's values, and anyone who may read policies would see them. \
             Stop one of the writers, or take its right to update the Secret"
        );
        let sides = sides_of(found, &fields, &observed.recording, config);
        let mut kept = None;
        if !sides.is_empty() {
            kept = Some(self.kept.choose(&sides).await?);
        }
        Ok(Refusal::Updates { fields, kept })
    }
}

impl Plan {
    fn undo_command(&self) -> String {
        as_invoked(&self.policy.block.undo_command()).join(" ")
    }

    async fn take_back(&self, cause: &str) -> anyhow::Error {
        match self.blocks.remove(&self.policy.block.policy).await {
            Ok(()) => anyhow!("nothing was blocked: {cause}"),
            Err(error) => anyhow!(
                "{cause}, and the policy may still stand ({error}). To remove it: {}",
                self.undo_command()
            ),
        }
    }

    async fn check(&self) -> anyhow::Result<Exit> {
        let after = (Aftermath::watch(&self.observed, &self.refusal).await)
            .context("its effect cannot be watched")?;
        let found = &self.observed.found;
        let rates = format!(
            "{:.0} writes/min before, {:.0} in the last {}s",
            found.writes_per_minute,
            after.writes_per_minute,
            after.period.as_secs()
        );
        let object = found.object.describe();
        if after.writes_per_minute > 0.0 {
            say(&format!(
                "The loop on {object} goes on: {rates}. Its writes now change something else as \
                 well, or are of a sort that always passes, such as the removal of a finalizer."
            ))?;
            return Ok(Exit::FoundErrors);
        }
        if let Refusal::Updates {
            fields,
            kept: Some(kept),
        } = &self.refusal
            && (store_kept_values(&self.observed, fields, kept).await)
                .context("the kept value cannot be written")?
        {
            note("Wrote the kept value, since the other side had written last.");
        }
        say(&format!("The loop on {object} has ended: {rates}."))?;
        Ok(Exit::Clean)
    }
}

fn say(line: &str) -> anyhow::Result<()> {
    print(&(printable(line, 2000) + "\n")).map(drop)
}

fn ensure_may_be_blocked(collection: &Collection) -> anyhow::Result<()> {
    match why_never_blocked(&collection.resource.group, &collection.resource.kind) {
        Some(reason) => bail!(reason),
        None => Ok(()),
    }
}

/// Someone who could not take a block back must not make one.
async fn ensure_rights(blocks: &Blocks) -> anyhow::Result<()> {
    for collection in [&blocks.policies, &blocks.bindings] {
        for verb in ["create", "delete"] {
            ensure!(
                is_allowed(verb, collection)
                    .await
                    .context("cannot check your rights")?,
                "you may not {verb} {}. With --dry-run, block prints the policy for someone who may",
                collection.name()
            );
        }
    }
    Ok(())
}
