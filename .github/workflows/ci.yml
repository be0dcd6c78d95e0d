name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Mount the hierarchy that the lab's cgroup v1 and hybrid hosts need
        run: |
          sudo mkdir /run/cgroup-v1
          sudo mount -t cgroup -o none,name=systemd cgroup /run/cgroup-v1
      - name: Run the linters and the tests
        run: sudo --preserve-env env "PATH=$PATH" .ci/run
      # This check downloads the RustSec database, so it is not part of .ci/run.
      - name: Look for security advisories
        run: sudo --preserve-env env "PATH=$PATH:$PWD/target/tools/bin" cargo deny check advisories
