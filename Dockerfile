FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make weir

# This stands in for Toxiproxy's image, and takes the same arguments.
FROM scratch AS toxiproxy
COPY --from=build /src/weir /toxiproxy
USER 65534:65534
EXPOSE 8474
ENTRYPOINT ["/toxiproxy"]
CMD ["-host=0.0.0.0"]

# The last target is the default.
FROM scratch AS weir
# For a Redis behind TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/weir /weir
USER 65534:65534
ENTRYPOINT ["/weir"]
CMD ["run", "--config", "/etc/weir/weir.toml"]
