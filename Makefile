VERSION ?= $(shell git describe --always --dirty 2>/dev/null)
LDFLAGS := -s -w -X github.com/scalws/scalws/cmd/internal/version.version=$(VERSION)

GOLANGCI_LINT ?= golangci-lint
SCRIPTS = $(shell grep -rIlE '^.!/(usr/)?bin/(env )?(ba)?sh' --exclude='*.go' --exclude='*.md' $(wildcard .ci test packaging))

# End-to-end tests mostly wait, so more of them than cores can run at once.
PARALLEL ?= 6

.PHONY: build demo test test-vm soak fuzz lint clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: build
	bin/scalwsctl demo

test:
	go test -race -parallel $(PARALLEL) $(TESTFLAGS) ./...

test-vm: build
	test/vm/run $(TESTFLAGS)

# SOAK_SEED and SOAK_TIME choose the faults and the length.
soak:
	go test -tags soak -count=1 -timeout=0 -v ./test/soak

FUZZ_TIME ?= 30s
fuzz:
	@grep -rHoE '^func Fuzz\w+' --include='*_test.go' . | while IFS=': ' read -r file _ name; do \
		go test -run='^$$' -fuzz="^$$name$$" -fuzztime=$(FUZZ_TIME) "$$(dirname "$$file")" || exit; \
	done

lint:
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags vm,soak ./...
	$(GOLANGCI_LINT) run
	shellcheck $(SCRIPTS)

clean:
	rm -rf bin dist
