# Building needs only Go. dist also needs git, tar, zip, gzip and sha256sum.

NFPM    := go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
TARGETS := $(foreach os,linux darwin windows,$(os)_amd64 $(os)_arm64)
BUILD   := CGO_ENABLED=0 go build -buildvcs=auto -trimpath -ldflags=-s
WORK    := dist/work
# What ships is for everyone to read, whatever the builder's umask.
PUBLISH := chmod -R u=rwX,go=rX
# Go takes the version from the tag or the commit.
VERSION  = $(patsubst v%,%,$(lastword $(shell $(WORK)/host/weir --version)))

.PHONY: weir test dist clean extras $(TARGETS)

weir:
	$(BUILD) ./cmd/weir

test:
	go test ./...

# Archives for each system and .debs, in dist.
dist: $(TARGETS)
	rm -r $(WORK)
	cd dist && sha256sum weir* >SHA256SUMS

clean:
	rm -rf dist weir

extras:
	rm -rf dist
	$(BUILD) -o $(WORK)/host/weir ./cmd/weir
	$(WORK)/host/weir --version | grep -q ' v[0-9]' || { echo 'dist needs a git clone, since Go finds no version in a worktree or a copy'; exit 1; }
	mkdir $(WORK)/completions
	for shell in bash zsh fish; do $(WORK)/host/weir completion $$shell >$(WORK)/completions/weir.$$shell || exit; done
	$(WORK)/host/weir manual >$(WORK)/weir.1
	gzip -9nk $(WORK)/weir.1
	cp -R README.md CHANGELOG.md docs examples .dist $(WORK)
	$(PUBLISH) $(WORK)

$(TARGETS): os = $(firstword $(subst _, ,$@))
$(TARGETS): arch = $(lastword $(subst _, ,$@))
$(TARGETS): name = weir_$(VERSION)_$@
$(TARGETS): extras
	GOOS=$(os) GOARCH=$(arch) $(BUILD) -o $(WORK)/$(name)/ ./cmd/weir
	cd $(WORK) && cp -R README.md CHANGELOG.md docs examples completions weir.1 $(name)
	$(PUBLISH) $(WORK)/$(name)
	cd $(WORK) && $(if $(filter windows,$(os)),zip -qr ../$(name).zip,tar -czf ../$(name).tar.gz) $(name)
	$(if $(filter linux,$(os)),cd $(WORK) && ARCH=$(arch) VERSION=$(VERSION) BINARY=$(name)/weir $(NFPM) package -f .dist/nfpm.yaml -p deb -t ..)
