# The runtime image for Go: docs/images.md.

# This project's own image.
ARG CONSOLE_IMAGE=localhost/fission-console
ARG BASE=alpine:3.24.1

FROM ${CONSOLE_IMAGE} AS console

FROM ${BASE}
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
# A Go program reads these at run time.
COPY --from=console /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=console /usr/share/zoneinfo /usr/share/zoneinfo
ARG LIBC=musl
COPY check-libc /tmp/
RUN sh /tmp/check-libc "${LIBC}" && rm /tmp/check-libc
LABEL fission-console.language=go fission-console.libc="${LIBC}"
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["fission-console-agent", "serve", "go"]
