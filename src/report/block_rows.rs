//! Blocks as text, and the commands that would make one.

use super::invocation::as_invoked;
use super::page::Page;
use crate::loops::Loop;
use crate::model::{Block, Evidence, Pattern, command_on, why_never_blocked};
use crate::util::{Time, list, shell_word};

const MAX_COMMANDS: usize = 10;

pub fn add_blocks(page: &mut Page, blocks: &[Block], now: Time) {
    for block in blocks {
        page.section();
        page.line(&format!(
            "Blocked: the {} on {}, by {}, for {}",
            block.pattern.name(),
            block.object.describe(),
            block.by,
            (now - block.since).rounded()
        ));
        if !block.fields.is_empty() {
            page.detail("field", &list(&block.fields, 6));
        }
        page.command(&as_invoked(&block.undo_command()));
    }
}

pub fn add_block_commands(page: &mut Page, loops: &[Loop]) {
    let commands = loops.iter().flat_map(commands_for);
    for (index, command) in commands.take(MAX_COMMANDS).enumerate() {
        if index == 0 {
            page.section();
            page.line("To end a loop now (--keep names the writer whose value stays):");
        }
        page.command(&as_invoked(&command));
    }
}

/// A fight has one for each side.
fn commands_for(found: &Loop) -> Vec<Vec<String>> {
    let object = &found.object;
    let stores_nothing = matches!(found.pattern, Pattern::NoOp | Pattern::Conflict);
    let has_values = found.pattern == Pattern::Fight && found.evidence != Some(Evidence::Order);
    if found.until().is_some()
        || (found.is_over_fields() && found.fields.is_empty())
        || stores_nothing
        || why_never_blocked(object.group(), &object.kind).is_some()
        || (has_values && (object.group(), object.kind.as_str()) == ("", "Secret"))
    {
        return Vec::new();
    }
    let type_name = format!("{}.{}", object.kind.to_lowercase(), object.group());
    let command = command_on("block", type_name.trim_end_matches('.'), object);
    if !has_values || found.writers.len() < 2 {
        return vec![command];
    }
    let managers = found.writers.iter().map(|writer| writer.manager.as_str());
    let keep = |manager| {
        [
            command.clone(),
            vec![format!("--keep {}", shell_word(manager))],
        ]
        .concat()
    };
    managers.filter(|name| !name.is_empty()).map(keep).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::{Field, Label, Source, Writer};
    use crate::model::ObjectRef;

    fn hints(pattern: Pattern, [api_version, kind, name]: [&str; 3], width: usize) -> String {
        let object = ObjectRef {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: "shop".to_owned(),
            name: name.to_owned(),
            uid: String::new(),
        };
        let mut found = Loop::new(pattern, object, Time::EPOCH, Source::Watch);
        found.writers = vec![Writer::new("", "it's $(me)"), Writer::default()];
        found.add_field(Field::new("data.key".to_owned().into(), Label::Undo));
        let mut page = Page::new(Some(width));
        add_block_commands(&mut page, &[found]);
        let text = page.finish();
        text.find("  churnguard")
            .map_or(text.clone(), |start| text[start..].to_owned())
    }

    #[test]
    fn a_command_can_be_pasted_whatever_its_names_and_the_width() {
        assert_eq!(
            hints(Pattern::Fight, ["v1", "ConfigMap", "db"], 80),
            "  churnguard block configmap/db -n shop --keep 'it'\\''s $(me)'\n"
        );
        assert_eq!(
            hints(Pattern::Flood, ["batch/v1", "Job", "backup-*"], 44),
            "  churnguard block 'job.batch/backup-*' \\\n    -n shop\n"
        );
    }

    #[test]
    fn no_command_is_offered_that_would_be_refused() {
        assert_eq!(hints(Pattern::Fight, ["v1", "Secret", "db"], 80), "");
        assert_eq!(
            hints(Pattern::Flood, ["apps/v1", "ReplicaSet", "web-*"], 80),
            ""
        );
        assert_eq!(hints(Pattern::NoOp, ["v1", "ConfigMap", "db"], 80), "");
    }
}
