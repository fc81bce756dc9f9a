# Runs the cluster tests on the three newest minor versions of Kubernetes, from its own releases.
name: kubernetes

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        behind: [0, 1, 2]
    name: ${{ matrix.behind }} behind the newest
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Download Kubernetes
        env:
          BEHIND: ${{ matrix.behind }}
        run: |
          fetch() { curl --fail --silent --show-error --location --retry 3 "https://dl.k8s.io/release/$1"; }
          newest=$(fetch stable.txt | cut -d . -f 2)
          version=$(fetch "stable-1.$((newest - BEHIND)).txt")
          echo "Kubernetes $version" >>"$GITHUB_STEP_SUMMARY"
          mkdir "$RUNNER_TEMP/kubernetes"
          cd "$RUNNER_TEMP/kubernetes"
          for program in kube-apiserver kube-controller-manager kubectl; do
            fetch "$version/bin/linux/amd64/$program" >"$program"
            echo "$(fetch "$version/bin/linux/amd64/$program.sha256")  $program" | sha256sum --check
            chmod +x "$program"
          done
          echo "KUBEBUILDER_ASSETS=$PWD" >>"$GITHUB_ENV"
      # The tests install etcd and OpenTofu with the runner's conda.
      - run: PATH="$PATH:$CONDA/bin" cargo test --locked --test cluster --test cluster_slow
