version: "2"

linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [golang.org/x/sys/unix.Close]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Fields of Stat_t and Statfs_t differ in width between amd64 and arm64.
      - linters: [unconvert]
        source: '\.(Nlink|Blksize|Dev|Rdev|Type)\b'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
