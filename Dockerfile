FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make weir

FROM scratch
# For a Redis behind TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/weir /weir
USER 65534:65534
ENTRYPOINT ["/weir"]
CMD ["run", "--config", "/etc/weir/weir.toml"]
