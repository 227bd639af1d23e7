# goreleaser release --snapshot --clean
version: 2
project_name: mcptap

env:
  - GOTOOLCHAIN=go1.27.3
  - CGO_ENABLED=0

before:
  hooks:
    - mkdir -p build
    - go build -trimpath -o build/mcptap ./cmd/mcptap
    - build/mcptap splunk package -o build/mcptap-splunk-app.tgz
    - sh -c 'for shell in bash zsh fish; do build/mcptap completion $shell >build/completion.$shell; done'

builds:
  - main: ./cmd/mcptap
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README*, docs/*, deploy/**/*, build/mcptap-splunk-app.tgz]

nfpms:
  - formats: [deb, rpm]
    description: Reports when an MCP server changes a tool that a person approved
    maintainer: mcptap maintainers
    section: net
    file_name_template: "{{ .ConventionalFileName }}"
    recommends: [ca-certificates]
    overrides:
      deb: {dependencies: [passwd]}
      rpm: {dependencies: [/usr/sbin/useradd]}
    contents:
      - {src: deploy/systemd/mcptap.service, dst: /usr/lib/systemd/system/mcptap.service}
      - {src: deploy/systemd/mcptap.yaml, dst: /etc/mcptap/mcptap.yaml, type: config|noreplace}
      - {src: deploy/prometheus/rules.yaml, dst: /usr/share/mcptap/prometheus-rules.yaml}
      - {src: build/mcptap-splunk-app.tgz, dst: /usr/share/mcptap/mcptap-splunk-app.tgz}
      - {src: build/completion.bash, dst: /usr/share/bash-completion/completions/mcptap}
      - {src: build/completion.fish, dst: /usr/share/fish/vendor_completions.d/mcptap.fish}
      - {src: build/completion.zsh, dst: /usr/share/zsh/vendor-completions/_mcptap, packager: deb}
      - {src: build/completion.zsh, dst: /usr/share/zsh/site-functions/_mcptap, packager: rpm}
      - {src: docs/*.md, dst: /usr/share/doc/mcptap/}
    scripts:
      postinstall: deploy/package/postinstall
      preremove: deploy/package/preremove

checksum:
  extra_files:
    - glob: build/mcptap-splunk-app.tgz

release:
  extra_files:
    - glob: build/mcptap-splunk-app.tgz
