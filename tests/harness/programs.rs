//! Finds the programs that the tests run, and installs them if need be.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::download;

const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kubectl", "etcd"];

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).find(|file| file.is_file())
}

fn cache() -> PathBuf {
    let home = || PathBuf::from(env::var_os("HOME").expect("HOME is set")).join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("churnguard")
}

/// From `KUBEBUILDER_ASSETS` or `PATH`, else from conda-forge, else from the project's own release.
/// `CHURNGUARD_KUBERNETES=1.31` asks for that version, whatever is at hand.
pub fn program(name: &str) -> PathBuf {
    let is_kubernetes = KUBERNETES.contains(&name);
    let pinned = env::var("CHURNGUARD_KUBERNETES").ok().filter(|_| is_kubernetes);
    let in_assets =
        env::var_os("KUBEBUILDER_ASSETS").map(|dir| Path::new(&dir).join(name)).filter(|file| file.is_file());
    if let Some(found) = in_assets.or_else(|| on_path(name)).filter(|_| pinned.is_none()) {
        return found;
    }
    let version = pinned.unwrap_or("1.34".to_owned());
    let (folder, packages) = match name {
        "helm" => ("helm".to_owned(), vec!["kubernetes-helm".to_owned()]),
        "prometheus" | "promtool" => ("prometheus".to_owned(), vec!["prometheus".to_owned()]),
        _ if is_kubernetes => (
            format!("kubernetes-{version}"),
            vec![format!("kubernetes-server={version}"), format!("kubernetes-client={version}"), "etcd".to_owned()],
        ),
        _ => panic!("{name} is not on PATH"),
    };
    let prefix = cache().join(&folder);
    std::fs::create_dir_all(cache()).unwrap();
    let lock = File::create(cache().join(format!("{folder}.lock"))).unwrap();
    lock.lock().unwrap();
    let (file, finished) = (prefix.join("bin").join(name), prefix.join(".finished"));
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
    if let Some(conda) = conda.filter(|_| !finished.exists()) {
        let _ = std::fs::remove_dir_all(&prefix);
        install_from_conda(&conda, &prefix, &packages);
        File::create(finished).unwrap();
    }
    if !file.exists() {
        eprintln!("Downloading {name} to {}", file.display());
        let mirror = env::var("CHURNGUARD_MIRROR").unwrap_or("https:/".to_owned());
        download::fetch(&download::release(name, &version), &mirror, &file).unwrap_or_else(|error| {
            panic!("cannot get {name}: {error}\nPut it on PATH or in KUBEBUILDER_ASSETS, or install micromamba.")
        });
    }
    file
}

fn install_from_conda(conda: &Path, prefix: &Path, packages: &[String]) {
    eprintln!("Installing {} from conda-forge to {}", packages.join(", "), prefix.display());
    let mut command = Command::new(conda);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages);
    super::process::run(&mut command, "").ok();
}
