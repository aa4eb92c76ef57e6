# Builds, boots and keeps a repository's node images, and proposes new pins each week.
# Copy it to .github/workflows/images.yml, beside recipes/NAME.yaml and recipes/NAME.lock.
name: images
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
env:
  # Replace it by a tag or commit: the release of nodebake is an input of the image.
  NODEBAKE_REF: main
  CGO_ENABLED: "0"
  GOFLAGS: -trimpath
jobs:
  build:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        recipe: [worker, hardened]
    env:
      RECIPE: recipes/${{ matrix.recipe }}.yaml
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: "1.26.8", cache: false}
      - name: Install nodebake
        run: go install "github.com/nodebake/nodebake/cmd/nodebake"{,-agent}"@$NODEBAKE_REF"
      - name: Allow user namespaces and KVM
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends uidmap qemu-system-x86 qemu-utils ovmf
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          if [ -e /dev/kvm ]; then sudo chmod 666 /dev/kvm; fi
      # The cache holds the recipe's files. To share one base through a registry instead, see docs/guides/ci.md.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/nodebake
          key: nodebake-${{ env.NODEBAKE_REF }}-${{ hashFiles(format('recipes/{0}.lock', matrix.recipe)) }}
      - run: nodebake build "$RECIPE" --locked --format qcow2 --checksums
      - run: nodebake verify out/*.qcow2 --boot
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.recipe }}-sbom
          path: out/*.spdx.json
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        if: github.event_name == 'push'
        with:
          name: ${{ matrix.recipe }}
          path: out/
          retention-days: 14

  # The repository's settings must allow Actions to create pull requests.
  update:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {actions: write, contents: write, pull-requests: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version: "1.26.8", cache: false}
      - name: Install nodebake
        run: |
          go install "github.com/nodebake/nodebake/cmd/nodebake@$NODEBAKE_REF"
          sudo apt-get update
          sudo apt-get install -y uidmap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Renew the pins
        run: |
          for lock in recipes/*.lock; do
            cp "$lock" "$RUNNER_TEMP/before.lock"
            nodebake lock "${lock%.lock}.yaml" --update
            nodebake diff "$RUNNER_TEMP/before.lock" "$lock" --markdown >>"$RUNNER_TEMP/notes.md"
          done
      - name: Propose them
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: pins-${{ github.run_id }}
        run: |
          if git diff --quiet; then exit 0; fi
          git switch -c "$BRANCH"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' commit -am "Renew the node images' pins"
          git push origin "$BRANCH"
          gh pr create --fill --body-file "$RUNNER_TEMP/notes.md"
          # A pull request made with this token starts no workflow by itself.
          gh workflow run images.yml --ref "$BRANCH"
