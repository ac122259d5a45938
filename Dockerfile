# `make image` replaces the build stage with binaries built on the host, so it pulls nothing.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN mkdir -p /out/bin /out/data && CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/bin/ ./cmd/millrace ./cmd/millrace-operator

FROM scratch
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data/ /data/
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 2280 8080 9876 10909 10911 20881
ENTRYPOINT ["millrace"]
CMD ["run", "--listen", "0.0.0.0", "--data-dir", "/data"]
