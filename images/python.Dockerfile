# The runtime image for Python: docs/images.md.

# This project's own image.
ARG CONSOLE_IMAGE=localhost/fission-console
ARG BASE=python:3.13.15-alpine3.24

FROM ${CONSOLE_IMAGE} AS console

FROM ${BASE}
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
RUN PIP_NO_CACHE_DIR=1 fission-console-agent libraries --all python /app/libraries
ARG LIBC=musl
COPY check-libc /tmp/
RUN sh /tmp/check-libc "${LIBC}" && rm /tmp/check-libc
LABEL fission-console.language=python fission-console.interpreter=${PYTHON_VERSION} fission-console.libc="${LIBC}"
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["fission-console-agent", "serve", "python"]
