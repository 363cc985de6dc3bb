version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errname
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      allow-unused: true # a directive may be needed on one system only
      require-explanation: true
      require-specific: true
    # Imports point down this list only. See docs/architecture.md.
    depguard:
      rules:
        proxy:
          files: ["**/proxy/*.go", "!$test"]
          deny:
            - { pkg: os/signal, desc: signals belong to the command }
            - { pkg: syscall, desc: system calls belong in internal/sock }
        config:
          files: ["**/config/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir/weir/proxy, desc: it is above config }
            - { pkg: github.com/weir/weir/listener, desc: config links no sockets }
            - { pkg: github.com/weir/weir/internal/sock, desc: config links no sockets }
            - { pkg: github.com/redis, desc: config links no Redis client }
        listener:
          files: ["**/listener/**/*.go", "**/listener/*.go"]
          deny:
            - { pkg: github.com/weir/weir/proxy, desc: it is above listener }
            - { pkg: github.com/weir/weir/config, desc: it is above listener }
        shaper:
          files: ["**/shaper/**/*.go", "**/shaper/*.go", "**/queue/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir/weir/proxy, desc: it is above shaper }
            - { pkg: github.com/weir/weir/config, desc: it is above shaper }
            - { pkg: github.com/weir/weir/listener, desc: it is above shaper }
            - { pkg: github.com/weir/weir/internal/sock, desc: the shaper and the impairment stage have no sockets }
        queue:
          files: ["**/queue/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir/weir/shaper, desc: it is above queue }
            - { pkg: time, desc: a queue has no clock }
        leaves:
          files: ["${config-path}/internal/**/*.go"]
          list-mode: lax
          allow: [github.com/weir/weir/internal]
          deny:
            - { pkg: github.com/weir/weir, desc: a package in internal/ imports no other part of weir }
        system:
          files: ["!**/internal/sock/*.go", "!$test"]
          deny:
            - { pkg: unsafe, desc: it belongs in internal/sock }
            - { pkg: golang.org/x/sys, desc: it belongs in internal/sock }
  exclusions:
    rules:
      - { linters: [errcheck], source: "^\\s*defer \\S+\\.(Close|RemoveAll)\\(" }

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/weir/weir]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
