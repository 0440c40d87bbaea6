# `make release` builds these into dist/. Equal commits give equal checksums.
version: 2
project_name: stepshim

builds:
  - &build
    id: stepshim
    main: ./cmd/stepshim
    binary: stepshim
    env: [CGO_ENABLED=0]
    goos: [linux]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=false]
    ldflags: ["-s -w -buildid= -X stepshim/shim/version.Version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: stepshimctl
    main: ./cmd/stepshimctl
    binary: stepshimctl

before:
  hooks:
    - sh -c 'mkdir -p bin && for shell in bash zsh fish; do CGO_ENABLED=0 go run -trimpath ./cmd/stepshimctl completion $shell >bin/completion.$shell; done'
    - sh -c 'rm -rf bin/man && TZ=UTC SOURCE_DATE_EPOCH={{ .CommitTimestamp }} CGO_ENABLED=0 go run -trimpath ./docs/man bin/man && gzip -9n bin/man/*'

archives:
  - formats: [tar.gz]
    builds_info: {owner: root, group: root, mode: 0755, mtime: "{{ .CommitDate }}"}
    files:
      - {src: LICENSE, info: &text {owner: root, group: root, mode: 0644, mtime: "{{ .CommitDate }}"}}
      - {src: README.md, info: *text}
      - {src: CHANGELOG.md, info: *text}
      - {src: "docs/*.md", info: *text}

nfpms:
  - formats: [deb]
    maintainer: The stepshim maintainers
    license: Apache-2.0
    section: admin
    description: |-
      keep a CI runner clean of what its job containers write as root
      stepshim is a small init and docker exec wrapper that resets the umask, gives
      each job its own HOME and hands outputs back to the runner. stepshimctl
      applies it to every job of a runner, in any image.
    mtime: "{{ .CommitDate }}"
    contents:
      - {src: LICENSE, dst: /usr/share/doc/stepshim/copyright, file_info: &installed {mode: 0644, mtime: "{{ .CommitDate }}"}}
      - {src: README.md, dst: /usr/share/doc/stepshim/README.md, file_info: *installed}
      - {src: CHANGELOG.md, dst: /usr/share/doc/stepshim/CHANGELOG.md, file_info: *installed}
      - {src: "docs/*.md", dst: /usr/share/doc/stepshim/docs/, file_info: *installed}
      - {src: "bin/man/*", dst: /usr/share/man/man1/, file_info: *installed}
      - {src: bin/completion.bash, dst: /usr/share/bash-completion/completions/stepshimctl, file_info: *installed}
      - {src: bin/completion.zsh, dst: /usr/share/zsh/vendor-completions/_stepshimctl, file_info: *installed}
      - {src: bin/completion.fish, dst: /usr/share/fish/vendor_completions.d/stepshimctl.fish, file_info: *installed}

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}~git{{ .CommitTimestamp }}.{{ .ShortCommit }}"

changelog:
  disable: true

release:
  disable: true
