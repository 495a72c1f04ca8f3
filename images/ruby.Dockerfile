# The runtime image for Ruby: docs/images.md.

# This project's own image.
ARG CONSOLE_IMAGE=localhost/fission-console
ARG BASE=ruby:3.4.10-alpine3.24

FROM ${CONSOLE_IMAGE} AS console

# Puma needs a compiler, which the image does not keep.
FROM ${BASE} AS libraries
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
RUN command -v cc || apk add --no-cache build-base || { apt-get update && apt-get install -y --no-install-recommends build-essential; }
RUN fission-console-agent libraries --all ruby /app/libraries

FROM ${BASE}
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
COPY --from=libraries /app/libraries /app/libraries
ARG LIBC=musl
COPY check-libc /tmp/
RUN sh /tmp/check-libc "${LIBC}" && rm /tmp/check-libc
LABEL fission-console.language=ruby fission-console.interpreter=${RUBY_VERSION} fission-console.libc="${LIBC}"
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["fission-console-agent", "serve", "ruby"]
