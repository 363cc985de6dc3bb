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
    # Imports point down this list only. docs/architecture.md says why.
    depguard:
      rules:
        proxy:
          files: ["**/proxy/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir/weir/internal/demo, desc: it is above proxy }
            - { pkg: github.com/weir/weir/internal/admin, desc: it is above proxy }
            - { pkg: github.com/weir/weir/internal/toxiproxy, desc: it is above proxy }
            - { pkg: os/signal, desc: signals are the command's }
            - { pkg: syscall, desc: system calls belong in internal/sock }
        config:
          files: ["**/config/*.go", "!$test"]
          deny:
            - { pkg: github.com/weir/weir/proxy, desc: it is above config }
        listener:
          files: ["**/listener/**/*.go", "**/listener/*.go"]
          deny:
            - { pkg: github.com/weir/weir/proxy, desc: it is above listener }
            - { pkg: github.com/weir/weir/config, desc: it is above listener }
        shaper:
          files: ["**/shaper/*.go", "**/shaper/admit/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - golang.org/x/time/rate
            - github.com/weir/weir/queue
            - github.com/weir/weir/internal/door
            - github.com/weir/weir/internal/minheap
            - github.com/weir/weir/internal/buffer
        queue:
          files: ["**/queue/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/weir/weir/internal/minheap]
          deny:
            - { pkg: time, desc: a queue has no clock }
        leaves:
          files: ["**/internal/sock/*.go", "**/internal/buffer/*.go", "**/internal/probe/*.go", "**/internal/cidr/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/weir/weir/internal/minheap
            - github.com/weir/weir/internal/buffer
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
