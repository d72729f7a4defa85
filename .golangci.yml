version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nilnesserr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [misspelt]
  exclusions:
    # Errors from Close, Flush and printing to a terminal.
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [backstop.dev]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
