//! A GitOps repository, and `churnguard check` in it with the real kustomize and Helm.

use std::ffi::OsString;
use std::process::Command;

use serde_json::{Value, json};

use super::guard;
use super::process::{Ran, Scratch, run};
use super::programs::program;

pub struct Repository {
    pub files: Scratch,
    /// All that is on `PATH`.
    bin: Scratch,
}

impl Repository {
    pub fn new(programs: &[&str]) -> Self {
        let bin = Scratch::new();
        for name in programs {
            let file = if *name == "churnguard" {
                guard::command().get_program().into()
            } else {
                program(name)
            };
            std::os::unix::fs::symlink(file, bin.path(name)).unwrap();
        }
        Repository {
            files: Scratch::new(),
            bin,
        }
    }

    /// As block YAML, with its keys in order.
    pub fn write(&self, name: &str, documents: &[Value]) {
        let documents = documents
            .iter()
            .map(|document| serde_saphyr::to_string(document).unwrap());
        self.files
            .write(name, Vec::from_iter(documents).join("---\n"));
    }

    pub fn kustomization(&self, folder: &str, fields: Value) {
        self.write(&format!("{folder}/kustomization.yaml"), &[fields]);
    }

    /// Has `shell` run before each run of the program, in the repository's folder.
    pub fn before_each_run(&self, name: &str, shell: &str) {
        std::fs::remove_file(self.bin.path(name)).unwrap();
        let script = format!(
            "#!/bin/sh\n{shell}\nexec {} \"$@\"\n",
            program(name).display()
        );
        self.bin.write_script(name, &script);
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.files.path(name)).unwrap()
    }

    pub fn command(&self, program: impl Into<OsString>) -> Command {
        let mut command = Command::new(program.into());
        command
            .current_dir(self.files.root())
            .env("PATH", self.bin.root());
        command
            .env("KUBECONFIG", "/nonexistent")
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }

    /// `line` is split at spaces.
    pub fn run(&self, line: &str, input: &str) -> Ran {
        let (name, args) = line.split_once(' ').unwrap();
        let program = if name == "churnguard" {
            guard::command().get_program().into()
        } else {
            OsString::from(self.bin.path(name))
        };
        run(self.command(program).args(args.split(' ')), input)
    }

    pub fn check(&self, args: &str) -> Ran {
        self.run(&format!("churnguard check {args} -o json"), "")
    }

    pub fn commit(&self) {
        self.run("git init --quiet", "").ok();
        self.run("git add --all", "").ok();
        self.run(
            "git -c user.name=test -c user.email=test@example.com commit --quiet --message test",
            "",
        )
        .ok();
    }

    /// Such as `warning quantity-spelling base/keeper.yaml memory: 2048Mi`, with the text of the line.
    pub fn findings(&self, ran: &Ran) -> Vec<String> {
        let report = ran.json();
        let describe = |entry: &Value| {
            let [severity, rule, file] =
                ["severity", "rule", "file"].map(|key| entry[key].as_str().unwrap());
            let line = self
                .read(file)
                .lines()
                .nth(entry["line"].as_u64().unwrap() as usize - 1)
                .unwrap()
                .trim()
                .to_owned();
            format!("{severity} {rule} {file} {line}")
        };
        assert_eq!(report["notChecked"], json!([]));
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect()
    }
}
