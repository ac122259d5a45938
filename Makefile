VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE   ?= localhost/millrace:dev

DIST       ?= dist
PLATFORMS  ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# -trimpath keeps this machine's paths out of a release, and shares no compiled package with other builds.
DIST_FLAGS ?= -trimpath

# One setting for building, vetting, linting and testing lets them share compiled packages.
export CGO_ENABLED := 0
# The suites in test/ are black-box: they run this binary.
export MILLRACE_BIN := $(CURDIR)/bin/millrace

GOLANGCI_LINT_VERSION  := 2.12.2
CONTROLLER_GEN_VERSION := 0.23.0
HELM_VERSION           := 4.2.0
SETUP_ENVTEST_VERSION  := 0.25.3
KUBERNETES_VERSION     := 1.34

TOOLS          := $(CURDIR)/bin/tools
GOLANGCI_LINT  := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
CONTROLLER_GEN := $(TOOLS)/controller-gen-$(CONTROLLER_GEN_VERSION)/controller-gen
HELM           := $(or $(shell command -v helm),$(TOOLS)/helm-$(HELM_VERSION)/bin/helm)
ENVTEST        := $(TOOLS)/envtest-$(KUBERNETES_VERSION)/bin
MICROMAMBA     := $(shell command -v micromamba)
CONDA_INSTALL  := micromamba create --quiet --yes --override-channels --channel conda-forge --prefix

KUBEBUILDER_ASSETS ?= $(ENVTEST)
export KUBEBUILDER_ASSETS

GO_BUILD := go build -ldflags '-X main.version=$(VERSION)'
PACKAGE  := VERSION='$(VERSION)' IMAGE='$(IMAGE)' DIST='$(DIST)' HELM='$(HELM)' hack/dist.sh
SUITE    := cd test && ../hack/test.sh -count=1 -timeout 20m

.PHONY: help build server operator run image chart dist test manual race interop interop-apache browser faults test-bench e2e bench lint vet cross generate check-generated clean

help: ## List these targets
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-17s%s\n", $$1, $$2}' $(MAKEFILE_LIST)

##@ Build

build: server operator ## Build bin/millrace and bin/millrace-operator

server:
	$(GO_BUILD) -o bin/millrace ./cmd/millrace

operator:
	$(GO_BUILD) -o bin/millrace-operator ./cmd/millrace-operator

run: server ## Start a server on this machine (RUN_FLAGS)
	bin/millrace run $(RUN_FLAGS)

image: ## Build the container image (IMAGE, and IMAGE_TOOL=docker or buildah)
	VERSION='$(VERSION)' hack/image.sh build '$(IMAGE)'

chart: $(HELM) ## Package the chart in dist/, with IMAGE as its default
	$(PACKAGE) chart

dist: $(HELM) ## Make a release in dist/: archives (PLATFORMS), the chart and checksums
	PLATFORMS='$(PLATFORMS)' DIST_FLAGS='$(DIST_FLAGS)' $(PACKAGE) all

##@ Test

test: $(filter $(ENVTEST),$(KUBEBUILDER_ASSETS)) ## Run the root module's tests (PKGS), the operator's against a real API server
	hack/test.sh $(or $(PKGS),./...)

race: ## Run the data plane's tests under the race detector (PKGS)
	CGO_ENABLED=1 hack/test.sh -race $(or $(PKGS),./dataplane/...)

interop: server ## Drive the server with the official clients
	$(SUITE) -skip TestCutover ./interop/...

interop-apache: server ## Run the same scenarios against Apache RocketMQ, and then a cutover from it and back
	$(SUITE) ./interop -args -apache
	$(SUITE) ./interop -run TestCutover -args -cutover

browser: server ## Use the console in Chromium
	$(SUITE) ./browser/...

faults: server ## Kill, freeze, cut off and damage the members of real groups, under load
	$(SUITE) ./faults/...

manual: server $(HELM) $(filter $(ENVTEST),$(KUBEBUILDER_ASSETS)) ## Check the manual's links, run the README's commands, and try each way to install
	$(SUITE) ./manual

test-bench: ## Test the benchmark's own code
	$(SUITE) ./bench/...

e2e: ## Install on the lab cluster, or on E2E_CONTEXT, and send real traffic (E2E_RUN, E2E_KEEP)
	VERSION='$(VERSION)' hack/e2e.sh '$(IMAGE)'

bench: server ## Measure the server against its peers (BENCH_FLAGS)
	cd test && go run ./bench $(BENCH_FLAGS)

##@ Check

# A cache shared between checkouts replays findings under another's paths, where no waiver can be read.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: $(GOLANGCI_LINT) ## Lint both modules, or only the root module's PKGS
	$(GOLANGCI_LINT) run $(or $(PKGS),./...)
	$(if $(PKGS),,cd test && $(GOLANGCI_LINT) run ./...)

vet: ## Run go vet on both modules
	go vet ./...
	cd test && go vet ./...

cross: ## Check that the server compiles for macOS and arm64
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/millrace
	GOOS=darwin GOARCH=amd64 go build -o /dev/null ./cmd/millrace
	GOOS=linux GOARCH=arm64 go build -o /dev/null ./cmd/millrace

generate: $(CONTROLLER_GEN) $(HELM) ## Regenerate deep copies, CRDs, RBAC, config/ and the reference
	hack/generate.sh $(CONTROLLER_GEN) $(HELM) write

check-generated: $(CONTROLLER_GEN) $(HELM) ## Fail if a generated file is out of date
	hack/generate.sh $(CONTROLLER_GEN) $(HELM) check

clean: ## Remove dist/ and bin/, with the tools in it
	rm -rf bin dist

# Pinned tools. conda-forge has them ready built, which saves minutes.

$(GOLANGCI_LINT):
ifdef MICROMAMBA
	$(CONDA_INSTALL) $(@:/bin/golangci-lint=) golangci-lint=$(GOLANGCI_LINT_VERSION)
else
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
endif

$(CONTROLLER_GEN):
	GOBIN=$(@D) go install sigs.k8s.io/controller-tools/cmd/controller-gen@v$(CONTROLLER_GEN_VERSION)

$(TOOLS)/helm-$(HELM_VERSION)/bin/helm:
ifdef MICROMAMBA
	$(CONDA_INSTALL) $(@:/bin/helm=) kubernetes-helm=$(HELM_VERSION)
else
	GOBIN=$(@D) go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION)
endif

$(ENVTEST):
ifdef MICROMAMBA
	$(CONDA_INSTALL) $(@D) kubernetes-server=$(KUBERNETES_VERSION).3 kubernetes-client=$(KUBERNETES_VERSION).3 etcd=3.4.16
else
	GOBIN=$(@D) go install sigs.k8s.io/controller-runtime/tools/setup-envtest@v$(SETUP_ENVTEST_VERSION)
	assets=$$($(@D)/setup-envtest use $(KUBERNETES_VERSION) --bin-dir $(@D) -p path) && ln -s "$$assets" $@
endif
