# Needs only Go and make. The linters and generators are built into $(TOOLS) when first used.
TOOLS ?= $(CURDIR)/.local/tools
RACE := $(shell command -v "$$(go env CC)" >/dev/null 2>&1 && [ "$$(go env CGO_ENABLED)" = 1 ] && echo -race)

.PHONY: build run cluster test lint generate

build:
	CGO_ENABLED=0 go build -o bin/warren ./cmd/warren

run: build
	bin/warren serve

cluster: build
	@deploy/local-cluster.sh bin/warren .local/cluster

# -count=1 because Go's test cache cannot see the source of the binary that test/ runs.
test:
	go test $(RACE) -count=1 -timeout 15m ./...

lint: $(TOOLS)/golangci-lint
	go vet ./...
	$(TOOLS)/golangci-lint run
	go mod tidy -diff
	@before=$$($(GENERATED_SUM)) && $(MAKE) -s generate && [ "$$before" = "$$($(GENERATED_SUM))" ] || \
		{ echo "generated code was out of date: commit the result of 'make generate'"; exit 1; }

GENERATED_SUM = grep -rl --include='*.go' '^// Code generated' amqpwire proto | sort | xargs cksum

generate: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-go-grpc
	cd proto && PATH="$(TOOLS):$$PATH" buf generate
	go generate ./...

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
$(TOOLS)/buf:
	GOBIN=$(TOOLS) go install github.com/bufbuild/buf/cmd/buf@v1.75.0
$(TOOLS)/protoc-gen-go:
	GOBIN=$(TOOLS) go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
$(TOOLS)/protoc-gen-go-grpc:
	GOBIN=$(TOOLS) go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2

# See docs/benchmarks.md. For example: make bench ROWS=1k,100b RABBITMQ=path/to/script
.PHONY: bench
ROWS ?= main
bench: build
	go build -o bin/benchsuite ./cmd/internal/benchsuite
	bin/benchsuite -rows '$(ROWS)' -rabbitmq '$(RABBITMQ)' -markdown bin/bench.md $(BENCHFLAGS)

# Real clients and the examples. These need Java, Python and Node: see test/clients/Makefile.
.PHONY: test-clients lint-clients
test-clients:
	$(MAKE) -C test/clients test

lint-clients: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run --build-tags clients ./test/clients/...
	$(MAKE) -C test/clients lint

# Releases and deployments. See docs/deploy.md.
.PHONY: release dist compose test-deploy lint-shell
BIN ?= bin/
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
version = $(or $(VERSION),$(patsubst v%,%,$(shell git describe --tags --match 'v*' --dirty 2>/dev/null)), \
	$(shell sed -n 's/^var Version = "\(.*\)"/\1/p' node/version/version.go))

release:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X warren/node/version.Version=$(version)' -o $(BIN) ./cmd/warren

dist:
	@deploy/dist.sh '$(version)' $(PLATFORMS)

compose:
	@deploy/new-secrets.sh deploy/compose/.env
	docker compose -f deploy/compose/compose.yaml up --build --wait

# The namespaces keep the test's hosts, mounts and processes apart from the machine's.
test-deploy: build $(TOOLS)/kubernetes-validate
	PATH="$(TOOLS):$$PATH:/usr/sbin" go test -tags deploy -count=1 $(TESTFLAGS) \
		-exec 'unshare --map-root-user --net --mount --pid --kill-child --mount-proc' ./test/deploy

$(TOOLS)/kubernetes-validate:
	python3 -m venv $(TOOLS)/kubernetes
	$(TOOLS)/kubernetes/bin/pip install -q kubernetes-validate==1.37.0
	ln -s kubernetes/bin/kubernetes-validate $@

lint-shell:
	git grep -lzE '^#!.*[/ ](ba)?sh$$' -- ':!*.md' ':!*.go' | xargs -0 shellcheck
# See docs/guarantees.md. NODES lists clusters that run at once, and each gets FAULTS faults.
.PHONY: chaos
SEED ?= $(shell date +%s)
FAULTS ?= 100
NODES ?= 3,5
chaos:
	go test -count=1 -timeout 0 -parallel 16 -v ./test/chaos -run 'Chaos|Sabotage' \
		-sabotage -seed $(SEED) -faults $(FAULTS) -nodes $(NODES)

# Gigabytes, millions of messages and ten minutes of full load. Linux only; see docs/limits.md.
# The greedy clients get RUNS seeds from SEED on, each for DURATION.
.PHONY: test-large
RUNS ?= 5
DURATION ?= 1m
test-large:
	go test -tags large -count=1 -timeout 1h -v -run TestLarge $(TESTFLAGS) ./test/faults
	WARREN_TEST_PATIENCE=3m go test -count=1 -timeout 0 -v ./test/greedy -seed $(SEED) -runs $(RUNS) -duration $(DURATION)

# This tree against a build of the first release, which it takes from the git history.
.PHONY: test-upgrade
test-upgrade:
	go test -tags upgrade -count=1 -timeout 20m $(TESTFLAGS) ./test/upgrade

# The UI in a browser. Needs Chromium on the PATH, or its path in CHROMIUM.
.PHONY: test-ui lint-ui
test-ui:
	go test -tags ui -count=1 -timeout 20m -run '^TestBrowser' $(TESTFLAGS) ./test/ui

# Needs Node, which nothing that is built does.
lint-ui: $(TOOLS)/golangci-lint
	$(TOOLS)/golangci-lint run --build-tags ui ./test/ui/...
	cd test/ui && npm ci --no-audit --no-fund && npm run --silent lint
