# The runtime image for Node: docs/images.md.

# This project's own image.
ARG CONSOLE_IMAGE=localhost/fission-console
ARG BASE=node:22.23.2-alpine3.24

FROM ${CONSOLE_IMAGE} AS console

FROM ${BASE}
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
# Node looks for them in the folders above the code.
RUN npm_config_cache=/tmp/npm fission-console-agent libraries --all nodejs /app && rm -rf /tmp/npm
ARG LIBC=musl
COPY check-libc /tmp/
RUN sh /tmp/check-libc "${LIBC}" && rm /tmp/check-libc
LABEL fission-console.language=nodejs fission-console.interpreter=${NODE_VERSION} fission-console.libc="${LIBC}"
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["fission-console-agent", "serve", "nodejs"]
