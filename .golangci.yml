version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        no-kubernetes:
          files: ["**/dataplane/**", "**/cmd/millrace/**"]
          deny:
            - {pkg: k8s.io, desc: the data plane knows nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: the data plane knows nothing of Kubernetes}
            - {pkg: github.com/millrace/millrace/api, desc: the data plane knows nothing of Kubernetes}
            - {pkg: github.com/millrace/millrace/controllers, desc: the data plane knows nothing of Kubernetes}
        # node > protocol, web > broker, monitor > replica > wal. A test may wire up the layers above it.
        below-node:
          files: ["**/dataplane/**", "!**/dataplane/node/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/node, desc: imports point down}
        below-protocol-and-web:
          files: ["**/dataplane/cluster/**", "**/dataplane/broker/**", "**/dataplane/monitor/**", "**/dataplane/replica/**", "**/dataplane/wal/**", "**/dataplane/transport/**", "!$test", "!**/shardtest/**"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/protocol, desc: imports point down}
            - {pkg: github.com/millrace/millrace/dataplane/web$, desc: imports point down}
        below-cluster: # but for the catalogue's types, which the store keeps
          files: ["**/dataplane/broker/**", "**/dataplane/monitor/**", "**/dataplane/replica/**", "**/dataplane/wal/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/cluster$, desc: imports point down}
        below-broker-and-monitor:
          files: ["**/dataplane/replica/**", "**/dataplane/wal/**", "**/dataplane/transport/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/broker, desc: imports point down}
            - {pkg: github.com/millrace/millrace/dataplane/monitor, desc: imports point down}
        below-replica:
          files: ["**/dataplane/wal/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/replica, desc: imports point down}
        broker:
          files: ["**/dataplane/broker/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/monitor, desc: the two halves meet only in node}
        monitor:
          files: ["**/dataplane/monitor/**", "!$test"]
          deny:
            - {pkg: github.com/millrace/millrace/dataplane/broker, desc: the two halves meet only in node}
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling] # unchecked Close and Print

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
