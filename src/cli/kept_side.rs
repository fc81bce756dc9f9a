//! Which side of a fight `block` keeps: by its flags, or by asking.

use std::io::IsTerminal;

use anyhow::{Context as _, bail};
use clap::Args;

use super::terminal::{ask, note};
use crate::block::Side;
use crate::util::{list, printable};

const VALUE_BYTES: usize = 300;

#[derive(Args)]
pub struct KeptSide {
    /// In a fight, the field manager whose value stays
    #[arg(long, value_name = "WRITER")]
    keep: Option<String>,
    /// In a fight, the value that stays; `null` keeps the field removed
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    keep_value: Option<String>,
}

impl KeptSide {
    pub async fn choose(&self, sides: &[Side]) -> anyhow::Result<Side> {
        let writers = list(sides.iter().map(Side::writer), 8);
        let mut fitting: Vec<&Side> = sides.iter().collect();
        if let Some(manager) = &self.keep {
            fitting.retain(|side| side.is_written_by(manager));
            if fitting.is_empty() {
                bail!(
                    "`{manager}` is no side of this fight, whose field managers are {writers}. \
                     `--keep-value VALUE` keeps a side by its value, and `null` is a removal"
                );
            }
        }
        if let Some(value) = &self.keep_value {
            fitting.retain(|side| side.has_value(value));
            if fitting.is_empty() {
                bail!(
                    "no such side writes that value; `churnguard watch TYPE/NAME --show-values` shows them"
                );
            }
        }
        if let [only] = fitting.as_slice() {
            return Ok(Side::clone(only));
        }
        // Anywhere else the values could end up in a log.
        if !std::io::stderr().is_terminal() {
            bail!(
                "say which side stays, with --keep and a field manager that only one side has \
                 ({writers}), or with --keep-value. On a terminal, block shows the values and asks"
            );
        }
        ask_which(&fitting).await
    }
}

async fn ask_which(sides: &[&Side]) -> anyhow::Result<Side> {
    for (number, side) in (1..).zip(sides) {
        note(&format!("{number}. {} writes", side.writer()));
        for (field, value) in &side.values {
            let shown = if value.is_null() {
                "(removed)".to_owned()
            } else {
                printable(&value.to_string(), VALUE_BYTES)
            };
            note(&format!(
                "     {}: {shown}",
                printable(&format!("{field:#}"), VALUE_BYTES)
            ));
        }
    }
    let answer = ask(&format!("Which stays? [1-{}]", sides.len())).await;
    let number = answer.and_then(|answer| answer.parse::<usize>().ok());
    let side = number.and_then(|number| sides.get(number.checked_sub(1)?));
    side.copied().cloned().context("no side was chosen")
}
