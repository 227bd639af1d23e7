version: "2"
run:
  go: "1.26"
linters:
  default: standard
  enable: [bodyclose, errorlint, gochecknoglobals, gochecknoinits, gocritic, nilerr, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
