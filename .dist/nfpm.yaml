name: weir
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: weir
homepage: https://github.com/weir/weir
description: |
  TCP and UDP proxy that limits bandwidth and imitates bad links
  weir shares a rate limit fairly among clients, proxies and instances, and adds
  delay, loss and outages for testing.
contents:
  - { src: "${BINARY}", dst: /usr/bin/weir, expand: true }
  - { src: .dist/weir.toml, dst: /etc/weir/weir.toml, type: config|noreplace }
  - { src: .dist/weir.service, dst: /usr/lib/systemd/system/weir.service }
  - { src: weir.1.gz, dst: /usr/share/man/man1/weir.1.gz }
  - { src: completions/weir.bash, dst: /usr/share/bash-completion/completions/weir }
  - { src: completions/weir.zsh, dst: /usr/share/zsh/vendor-completions/_weir }
  - { src: completions/weir.fish, dst: /usr/share/fish/vendor_completions.d/weir.fish }
  - { src: README.md, dst: /usr/share/doc/weir/README.md }
  - { src: CHANGELOG.md, dst: /usr/share/doc/weir/CHANGELOG.md }
  - { src: docs, dst: /usr/share/doc/weir/docs, type: tree }
  - { src: examples, dst: /usr/share/doc/weir/examples, type: tree }
scripts:
  postinstall: .dist/postinstall
  preremove: .dist/preremove
  postremove: .dist/postremove
