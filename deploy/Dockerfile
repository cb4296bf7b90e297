# From the repository's root: docker build -f deploy/Dockerfile -t warren .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN make release && mkdir -p /state/warren

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/warren /usr/local/bin/warren
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /state/ /var/lib/
ENV WARREN_DATA_DIR=/var/lib/warren
USER 65532:65532
VOLUME /var/lib/warren
EXPOSE 5672 15672 25672 25673 25673/udp
HEALTHCHECK --interval=5s --timeout=6s --start-period=1m CMD ["/usr/local/bin/warren", "ready"]
ENTRYPOINT ["/usr/local/bin/warren"]
CMD ["serve"]
